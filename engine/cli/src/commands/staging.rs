//! Puts a package in its place so that a failure, a kill or a second install cannot leave the user without either version.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rhagent_config::disk;
use tempfile::TempDir;

use crate::console;

/// Keeps other installs out until the result is dropped, and first takes back what a killed one left.
pub async fn lock(home: &Path) -> io::Result<Option<File>> {
    let Ok(lock) = fs::create_dir_all(home).and_then(|()| File::open(home)) else { return Ok(None) };
    match tokio::time::timeout(Duration::from_secs(1), disk::wait_for_lock(&lock)).await {
        Ok(locked) => locked?,
        Err(_) => {
            console::note("Waiting for another install to end.");
            disk::wait_for_lock(&lock).await?;
        }
    }
    for left in disk::drafts(home) {
        put_back(&left, home);
        let _ = fs::remove_dir_all(left);
    }
    Ok(Some(lock))
}

/// A hidden folder beside the packages. `new` is the package to come, and `old/NAME` the one that it replaces.
pub struct Staging(TempDir);

impl Staging {
    pub fn new(home: &Path) -> io::Result<Self> {
        fs::create_dir_all(home)?;
        tempfile::Builder::new().prefix(disk::DRAFT).tempdir_in(home).map(Self)
    }

    pub fn package(&self) -> PathBuf {
        self.0.path().join("new")
    }

    pub fn put_in_place(&self, target: &Path) -> io::Result<()> {
        let old = self.0.path().join("old");
        fs::create_dir(&old)?;
        if target.symlink_metadata().is_ok() {
            fs::rename(target, old.join(target.file_name().unwrap_or_default()))?;
        }
        fs::rename(self.package(), target)
    }

    /// From here on, a kill no longer brings the old version back.
    pub fn keep(self) -> io::Result<()> {
        fs::rename(self.0.path().join("old"), self.0.path().join("replaced"))
    }

    pub fn take_back(self, target: &Path) {
        if !self.package().exists() {
            let _ = fs::rename(target, self.package());
        }
        put_back(self.0.path(), target.parent().unwrap_or(target));
    }
}

fn put_back(staging: &Path, home: &Path) {
    for old in disk::entries(&staging.join("old")) {
        let target = home.join(old.file_name().unwrap_or_default());
        let _ = fs::rename(&target, staging.join("refused"));
        let _ = fs::rename(old, target);
    }
}
