//! Lets one process at a time write many files of a project, and takes back what a killed one left half done.
//!
//! The plan is stored before the first write and removed after the last. Every version that it replaces is in the store.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::path::PathBuf;

use rhagent_config::disk::{self, Access};
use serde::{Deserialize, Serialize};

use crate::change::Change;
use crate::restore::{Contents, Restored, plan_revert, write_all};
use crate::store::Store;

#[derive(Serialize, Deserialize)]
struct Plan {
    version: u32,
    changes: Vec<Change>,
}

pub struct Exclusive<'a> {
    store: &'a Store,
    /// With no state folder to lock in, there is no store to harm either.
    _lock: Option<File>,
}

impl<'a> Exclusive<'a> {
    /// Waits for any other process, and then tidies up after one that was killed.
    pub fn take(store: &'a Store) -> Self {
        let lock = || -> io::Result<File> {
            let file = store.index_file().with_file_name("merging");
            disk::create_private_dir(file.parent().unwrap_or(&file))?;
            let lock = File::create(file)?;
            lock.lock().map(|()| lock)
        };
        let exclusive = Self { store, _lock: lock().ok() };
        exclusive.recover();
        exclusive
    }

    fn plan_file(&self) -> PathBuf {
        self.store.index_file().with_file_name("writing.json")
    }

    /// Takes changes back.
    pub fn revert(&self, changes: &[Change], is_all_or_none: bool) -> Restored {
        let mut restored = Restored::default();
        let planned = plan_revert(self.store, changes, &mut restored);
        self.write(planned, &|_, version| self.store.contents(version), &mut restored, is_all_or_none);
        restored
    }

    /// With `is_all_or_none`, the first fault ends it, and `done` keeps only what could not be put back.
    pub(crate) fn write(&self, planned: Vec<Change>, contents: Contents, done: &mut Restored, is_all_or_none: bool) {
        let plan = Plan { version: 1, changes: planned };
        if !plan.changes.is_empty() {
            // On a full disk the writes fail too, and a rewind that only removes files must still work.
            let _ =
                disk::write_atomic(&self.plan_file(), &serde_json::to_vec(&plan).unwrap_or_default(), Access::Private);
        }
        write_all(self.store, plan.changes, contents, done, is_all_or_none);
        if is_all_or_none && done.has_faults() {
            let put_back = self.put_back(&done.changes);
            done.changes.retain(|change| put_back.left_out.contains(&change.path));
            if !done.changes.is_empty() {
                return;
            }
        }
        let _ = fs::remove_file(self.plan_file());
    }

    fn put_back(&self, changes: &[Change]) -> Restored {
        let mut restored = Restored::default();
        let planned = plan_revert(self.store, changes, &mut restored);
        write_all(self.store, planned, &|_, version| self.store.contents(version), &mut restored, false);
        restored
    }

    fn recover(&self) {
        let stored = fs::read(self.plan_file()).ok().and_then(|bytes| serde_json::from_slice::<Plan>(&bytes).ok());
        let Some(Plan { version: 1, mut changes }) = stored else { return };
        let folders: BTreeSet<_> = changes.iter().filter_map(|change| change.path.parent()).collect();
        folders.into_iter().flat_map(disk::drafts).for_each(|draft| drop(fs::remove_file(draft)));
        let now = |change: &Change| self.store.look(&change.path, false).ok();
        if changes.iter().any(|change| now(change).as_ref() != Some(&change.after)) {
            // What becomes a link or a folder is removed first, and may have been caught in between.
            for change in changes.iter_mut().filter(|change| change.changes_kind()) {
                change.after = change.after.take().filter(|_| change.path.symlink_metadata().is_ok());
            }
            self.put_back(&changes);
        }
        let _ = fs::remove_file(self.plan_file());
    }
}
