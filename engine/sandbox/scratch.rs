//! The private folder that a confined command gets as `TMPDIR`.
//!
//! Whatever the command left there, removal follows no link and does not recurse.

use std::ffi::CString;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

/// A folder that only this user can enter, removed on drop.
pub(super) struct Scratch(PathBuf);

impl Scratch {
    pub(super) fn new() -> io::Result<Self> {
        let base = std::env::temp_dir();
        let created = base.canonicalize().and_then(|base| private_folder(&base));
        created.map(|folder| Self(folder.keep())).map_err(|error| {
            io::Error::other(format!("cannot make a scratch folder in {} ({error}); check TMPDIR", base.display()))
        })
    }

    /// The folder's real path.
    pub(super) fn path(&self) -> &Path {
        &self.0
    }

    /// Moves each folder into a bin before emptying it. So depth costs no stack and no path length, and a job that
    /// outlived its command cannot swap a folder for a link, since it cannot write to the bin.
    fn remove_with_contents(&self) -> io::Result<()> {
        let bin = private_folder(self.0.parent().unwrap_or(&self.0))?;
        let place = |number: usize| bin.path().join(number.to_string());
        fs::rename(&self.0, place(0))?;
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
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = fs::remove_dir(&self.0).or_else(|_| self.remove_with_contents());
    }
}

fn private_folder(parent: &Path) -> io::Result<TempDir> {
    tempfile::Builder::new().prefix("rhagent-").permissions(Permissions::from_mode(0o700)).tempdir_in(parent)
}

/// Lets us into a folder that was made with no permissions. If that fails, so does the next step.
fn unlock(folder: &Path) -> io::Result<()> {
    let folder = CString::new(folder.as_os_str().as_bytes())?;
    // SAFETY: the path is a live string that ends in NUL.
    unsafe { libc::fchmodat(libc::AT_FDCWD, folder.as_ptr(), 0o700, libc::AT_SYMLINK_NOFOLLOW) };
    Ok(())
}
