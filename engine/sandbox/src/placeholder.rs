//! Keeps a protected name from being created, by putting an empty folder there for as long as a command runs.
//!
//! A mount needs something to stand on, and git does not see an empty folder. Removing one would undo every mount on
//! it, so each user, in any process, holds a shared lock, and the last one removes it.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

/// A mode that no real folder has, by which one that a killed process left is known.
const MARK: u32 = 0o1500;

pub(crate) struct Placeholder {
    path: PathBuf,
    lock: File,
}

impl Placeholder {
    /// Makes sure that something is at `path`. It is `None` if something real is, or if nothing can be created there.
    pub fn hold(path: &Path) -> io::Result<Option<Self>> {
        for _ in 0..200 {
            match path.symlink_metadata() {
                Ok(about) if !is_marked(&about) => return Ok(None),
                Ok(_) => {}
                Err(_) => match DirBuilder::new().mode(MARK).create(path) {
                    Err(error) if error.kind() == ErrorKind::ReadOnlyFilesystem => return Ok(None),
                    // The owner of a folder could open it up, and anyone else has no way in.
                    Err(error) if error.kind() == ErrorKind::PermissionDenied && !is_in_own_folder(path) => {
                        return Ok(None);
                    }
                    Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error),
                    _ => {}
                },
            }
            if let Ok(lock) = open(path)
                && lock.try_lock_shared().is_ok()
                && path.symlink_metadata().is_ok_and(|now| lock.metadata().is_ok_and(|held| held.ino() == now.ino()))
            {
                // A default ACL overrides the mode that was asked for.
                let _ = lock.set_permissions(Permissions::from_mode(MARK));
                return Ok(Some(Self { path: path.into(), lock }));
            }
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
        Err(io::Error::other("something else keeps it locked"))
    }
}

impl Drop for Placeholder {
    fn drop(&mut self) {
        let _ = self.lock.unlock();
        is_held(&self.path);
    }
}

/// Whether `path` is a placeholder that a running command needs. One that none needs is removed.
pub fn is_held(path: &Path) -> bool {
    let Some(folder) = open(path).ok().filter(|it| it.metadata().is_ok_and(|about| is_marked(&about))) else {
        return false;
    };
    let is_free = folder.try_lock().is_ok();
    // It may have been removed and made anew since it was opened.
    if is_free && folder.metadata().is_ok_and(|about| about.nlink() > 0) {
        let _ = fs::remove_dir(path);
    }
    // A child that is being started has a copy of the descriptor, which would keep the lock.
    let _ = folder.unlock();
    !is_free
}

pub fn is_marked(about: &fs::Metadata) -> bool {
    about.is_dir() && about.mode() & 0o1777 == MARK
}

fn is_in_own_folder(path: &Path) -> bool {
    // SAFETY: takes nothing and cannot fail.
    let user = unsafe { libc::geteuid() };
    path.parent().and_then(|folder| folder.metadata().ok()).is_none_or(|folder| folder.uid() == user)
}

fn open(path: &Path) -> io::Result<File> {
    File::options().read(true).custom_flags(libc::O_DIRECTORY | libc::O_NOFOLLOW).open(path)
}
