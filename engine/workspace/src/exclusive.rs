//! Lets one process at a time write many files of a project, and takes back what a killed one left half done.
//!
//! The plan is stored before the first write and removed after the last. A space is added to its file before each step,
//! so the file's length tells how far the writer got, and its time tells when.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use rhagent_config::disk::{self, Access};
use rhagent_config::git_folders;
use rhagent_core::Rewound;
use serde::{Deserialize, Serialize};

use crate::change::{Change, by_path, repository_of};
use crate::index::Stamp;
use crate::revert::plan_revert;
use crate::store::Store;
use crate::write::{Writer, steps};

#[derive(Serialize, Deserialize)]
struct Plan {
    /// Version 1 kept no count of its steps.
    version: u32,
    changes: Vec<Change>,
}

pub struct Exclusive<'a> {
    store: &'a Store,
    /// The files that a killed process had written, and that were put back.
    pub recovered: Vec<PathBuf>,
    /// With no state folder to lock in, there is no store to harm either.
    _lock: Option<File>,
}

impl<'a> Exclusive<'a> {
    /// Waits for any other process, and then tidies up after one that was killed.
    pub fn take(store: &'a Store) -> Self {
        let lock = || -> io::Result<File> {
            disk::create_private_dir(&store.folder)?;
            let lock = File::create(store.folder.join("merging"))?;
            lock.lock().map(|()| lock)
        };
        let mut exclusive = Self { store, recovered: Vec::new(), _lock: lock().ok() };
        exclusive.recovered = exclusive.recover().unwrap_or_default();
        let _ = fs::remove_file(exclusive.plan_file());
        exclusive
    }

    fn plan_file(&self) -> PathBuf {
        self.store.folder.join("writing.json")
    }

    /// Takes changes back. With `is_all_or_none`, it changes nothing unless it can take back every one.
    pub fn revert(&self, changes: &[Change], is_all_or_none: bool) -> Rewound {
        let (writer, mut report) = (Writer::new(self.store, true), Rewound::default());
        let planned = plan_revert(&writer, changes, &mut report);
        self.write(&writer, planned, &mut report, is_all_or_none);
        let changes = by_path(changes);
        for path in report.clashes.iter().chain(&report.left_out).filter(|_| !is_all_or_none) {
            let old = changes.range::<&Path, _>(&**path..).take_while(|(it, _)| it.starts_with(path));
            for (path, changes) in old.filter(|(it, _)| *it == path || path.ends_with(".git")) {
                changes[0].before.iter().for_each(|old| drop(writer.aside.keep_unrestored(path, old)));
            }
        }
        (report.kept_in, report.recovered) = (writer.aside.folder_if_used(), self.recovered.clone());
        report
    }

    /// With `is_all_or_none`, the first fault ends it, and `report` keeps only what could not be put back.
    pub(crate) fn write(&self, writer: &Writer, planned: Vec<Change>, report: &mut Rewound, is_all_or_none: bool) {
        let plan = Plan { version: 2, changes: steps(planned) };
        if !plan.changes.is_empty() {
            // On a full disk the writes fail too, and a rewind that only removes files must still work.
            let _ =
                disk::write_atomic(&self.plan_file(), &serde_json::to_vec(&plan).unwrap_or_default(), Access::Private);
        }
        let mut progress = File::options().append(true).open(self.plan_file()).ok();
        let must_stop = |report: &Rewound| is_all_or_none && !(report.clashes.is_empty() && report.left_out.is_empty());
        writer.write_all(&plan.changes, report, |report| {
            progress.iter_mut().for_each(|file| drop(file.write_all(b" ")));
            !must_stop(report)
        });
        if must_stop(report) {
            let stuck = self.put_back(&report.changes, false).left_out;
            report.changes.retain(|change| stuck.contains(&change.path));
        }
        if !must_stop(report) || report.changes.is_empty() {
            let _ = fs::remove_file(self.plan_file());
        }
        report.files = files_of(&report.changes);
        for paths in [&mut report.clashes, &mut report.left_out] {
            paths.sort();
            paths.dedup();
        }
    }

    fn put_back(&self, changes: &[Change], keeps_all: bool) -> Rewound {
        let (writer, mut report) = (Writer::new(self.store, keeps_all), Rewound::default());
        writer.write_all(&steps(plan_revert(&writer, changes, &mut report)), &mut report, |_| true);
        report
    }

    /// Puts back only what the killed process itself wrote, and nothing if the work has been finished or committed.
    fn recover(&self) -> Option<Vec<PathBuf>> {
        let (bytes, last_step) = (fs::read(self.plan_file()).ok()?, Stamp::at(&self.plan_file())?.changed_ns);
        let Plan { version: version @ ..=2, mut changes } = serde_json::from_slice(&bytes).ok()? else { return None };
        let folders: BTreeSet<_> = changes.iter().filter_map(|change| change.path.parent()).collect();
        folders.into_iter().flat_map(disk::drafts).for_each(|draft| drop(fs::remove_file(draft)));
        let is_newer = |path: &Path| Stamp::at(path).is_some_and(|stamp| stamp.changed_ns > last_step);
        let is_done =
            |last: &Change| self.store.look_for(&last.path, false, &last.after).is_ok_and(|it| it == last.after);
        let git = self.store.root.ancestors().map(|folder| folder.join(".git")).find(|it| it.exists());
        if git.is_some_and(|git| git_folders(&git).iter().any(|folder| is_newer(&folder.join("logs/HEAD"))))
            || by_path(&changes).values().all(|steps| is_done(steps[steps.len() - 1]))
        {
            return None;
        }
        if version == 2 {
            changes.truncate(bytes.len() - bytes.trim_ascii_end().len());
            let under_way = changes.last()?.path.clone();
            changes.retain(|it| it.path == under_way || it.path.is_dir() || !is_newer(&it.path));
        }
        Some(files_of(&self.put_back(&changes, true).changes))
    }
}

/// The files and links that changes touch. A repository, or another folder that was moved whole, counts as one.
fn files_of(changes: &[Change]) -> Vec<PathBuf> {
    let files =
        changes.iter().filter(|it| it.before.iter().chain(&it.after).any(|it| !it.is_folder() || it.is_left_out()));
    let files: BTreeSet<&Path> = files.map(|change| repository_of(&change.path).unwrap_or(&change.path)).collect();
    files.into_iter().map(PathBuf::from).collect()
}
