//! The private folder that a confined command gets as `TMPDIR`.
//!
//! Whatever the command left there, removal follows no link and does not recurse.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// A folder that only this user can enter, removed on drop.
pub(super) struct Scratch(PathBuf);

impl Scratch {
    pub(super) fn new() -> io::Result<Self> {
        let base = std::env::temp_dir();
        let create = || {
            let mut builder = tempfile::Builder::new();
            builder.prefix("rhagent-").permissions(Permissions::from_mode(0o700)).tempdir_in(base.canonicalize()?)
        };
        create().map(|folder| Self(folder.keep())).map_err(|error| {
            io::Error::other(format!("cannot make a scratch folder in {} ({error}); check TMPDIR", base.display()))
        })
    }

    /// The folder's real path.
    pub(super) fn path(&self) -> &Path {
        &self.0
    }

    /// Moves each nested folder to the top before emptying it, so that depth costs no stack and no path length.
    fn remove_contents(&self) -> io::Result<()> {
        let mut folders = vec![self.0.clone()];
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(&folder)?.collect::<io::Result<Vec<_>>>()? {
                if entry.file_type()?.is_dir() {
                    fs::set_permissions(entry.path(), Permissions::from_mode(0o700))?;
                    let top = tempfile::tempdir_in(&self.0)?.keep();
                    fs::rename(entry.path(), &top)?;
                    folders.push(top);
                } else {
                    fs::remove_file(entry.path())?;
                }
            }
            if folder != self.0 {
                fs::remove_dir(folder)?;
            }
        }
        Ok(())
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if fs::remove_dir(&self.0).is_err() && self.remove_contents().is_ok() {
            let _ = fs::remove_dir(&self.0);
        }
    }
}
