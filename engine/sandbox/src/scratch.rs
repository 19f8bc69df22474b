//! A private temporary folder, such as the one that a confined command gets as `TMPDIR`.
//!
//! Whatever was left there, removal follows no link and does not recurse.

use std::collections::{HashMap, HashSet};
use std::ffi::CString;
use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use parking_lot::Mutex;
use tempfile::TempDir;

/// A folder that only this user can enter, removed on drop.
pub struct Scratch(PathBuf, Option<File>);

const LASTING: &str = "rhagent-sandbox-";

impl Scratch {
    pub(crate) fn new() -> io::Result<Self> {
        Self::named("rhagent-")
    }

    /// One that many commands use, and that may grow large. Those that killed processes left are removed.
    pub fn lasting() -> io::Result<Self> {
        static SWEEP: std::sync::Once = std::sync::Once::new();
        let mut scratch = Self::named(LASTING)?;
        let lock = scratch.1.insert(File::open(&scratch.0)?);
        let (owner, _) = (lock.metadata()?.uid(), lock.try_lock());
        let base = scratch.0.parent().unwrap_or(&scratch.0).to_owned();
        SWEEP.call_once(|| drop(std::thread::Builder::new().spawn(move || sweep(&base, owner))));
        Ok(scratch)
    }

    fn named(prefix: &str) -> io::Result<Self> {
        let base = std::env::temp_dir();
        let created = base.canonicalize().and_then(|base| private_folder(&base, prefix));
        created.map(|folder| Self(folder.keep(), None)).map_err(|error| {
            io::Error::other(format!("cannot make a scratch folder in {} ({error}); check TMPDIR", base.display()))
        })
    }

    /// The folder's real path.
    pub fn path(&self) -> &Path {
        &self.0
    }
}

/// What a conversation's commands have made.
#[derive(Default)]
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub(crate) struct Leftovers {
    /// At the top of shared folders such as `/tmp`.
    entries: Mutex<HashMap<PathBuf, Identity>>,
    /// The device and inode of each file whose other names are all theirs.
    pub linked: Mutex<HashSet<(u64, u64)>>,
}

/// An inode and its birth, since another program's file may take the name and the number.
type Identity = (u64, Option<SystemTime>);

#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
impl Leftovers {
    fn identify(path: &Path) -> io::Result<Identity> {
        path.symlink_metadata().map(|about| (about.ino(), about.created().ok()))
    }

    pub fn add(&self, path: &Path) {
        self.entries.lock().extend(Self::identify(path).map(|identity| (path.into(), identity)));
    }

    /// Whether the name is free, or still has what a command put there.
    pub fn may_use(&self, path: &Path) -> bool {
        match Self::identify(path) {
            Ok(identity) => self.entries.lock().get(path) == Some(&identity),
            Err(error) => error.kind() == io::ErrorKind::NotFound,
        }
    }

    pub fn remove(&self) {
        for (path, identity) in self.entries.lock().drain() {
            if Self::identify(&path).is_ok_and(|now| now == identity) && fs::remove_file(&path).is_err() {
                let _ = unlock(&path).and_then(|()| remove_tree(&path));
            }
        }
    }
}

/// Moves each folder into a bin before emptying it. So depth costs no stack and no path length, and a job that
/// outlived its command cannot swap a folder for a link, since it cannot write to the bin.
pub fn remove_tree(top: &Path) -> io::Result<()> {
    let bin = private_folder(top.parent().unwrap_or(top), LASTING)?;
    let place = |number: usize| bin.path().join(number.to_string());
    fs::rename(top, place(0))?;
    let (mut emptied, mut moved) = (0, 1);
    while emptied < moved {
        let folder = place(emptied);
        emptied += 1;
        if !folder.symlink_metadata()?.is_dir() {
            continue;
        }
        for entry in fs::read_dir(&folder)?.collect::<io::Result<Vec<_>>>()? {
            if entry.file_type()?.is_dir() {
                unlock(&entry.path())?;
                fs::rename(entry.path(), place(moved))?;
                moved += 1;
            } else {
                fs::remove_file(entry.path())?;
            }
        }
        fs::remove_dir(folder)?;
    }
    Ok(())
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = fs::remove_dir(&self.0).or_else(|_| remove_tree(&self.0));
    }
}

fn sweep(base: &Path, owner: u32) {
    // A new folder is not locked yet.
    let is_old =
        |about: &fs::Metadata| about.modified().is_ok_and(|it| it.elapsed().is_ok_and(|age| age.as_secs() > 60));
    for entry in fs::read_dir(base).into_iter().flatten().flatten() {
        if entry.file_name().as_bytes().starts_with(LASTING.as_bytes())
            && entry.metadata().is_ok_and(|about| about.is_dir() && about.uid() == owner && is_old(&about))
            && let Ok(lock) = File::open(entry.path())
            && lock.try_lock().is_ok()
        {
            drop(Scratch(entry.path(), Some(lock)));
        }
    }
}

fn private_folder(parent: &Path, prefix: &str) -> io::Result<TempDir> {
    tempfile::Builder::new().prefix(prefix).permissions(Permissions::from_mode(0o700)).tempdir_in(parent)
}

/// Lets us into a folder that was made with no permissions. If that fails, so does the next step.
fn unlock(folder: &Path) -> io::Result<()> {
    let folder = CString::new(folder.as_os_str().as_bytes())?;
    // SAFETY: the path is a live string that ends in NUL.
    unsafe { libc::fchmodat(libc::AT_FDCWD, folder.as_ptr(), 0o700, libc::AT_SYMLINK_NOFOLLOW) };
    Ok(())
}
