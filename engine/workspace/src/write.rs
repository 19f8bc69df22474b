//! Makes planned changes to files, each only if the file is still as the plan says.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rhagent_config::disk;
use rhagent_core::Rewound;

use crate::aside::{self, Aside};
use crate::change::{Cause, Change, Version};
use crate::store::{Source, Store, is_direct};

/// In the project, where what is being moved back waits until its old place is free.
const MOVING: &str = ".rhagent-moving";

pub(crate) struct Writer<'a> {
    pub store: &'a Store,
    pub aside: Aside<'a>,
    /// All that it removes or overwrites is set aside. Otherwise only what the store lacks is.
    pub keeps_all: bool,
    /// The files to copy contents from, where the store lacks them.
    pub originals: HashMap<PathBuf, PathBuf>,
}

/// Puts changes that are in order of path into the order of writing. What cannot be replaced in one step is removed first.
pub(crate) fn steps(planned: Vec<Change>) -> Vec<Change> {
    let (mut removals, mut writes) = (Vec::new(), Vec::new());
    for mut change in planned {
        let Change { before, after, .. } = &change;
        let is_replaced = |old: &Version| {
            !old.is_left_out()
                && after
                    .as_ref()
                    .is_some_and(|new| new.is_folder() == old.is_folder() && !(new.is_folder() && new.is_left_out()))
        };
        if before.as_ref().is_some_and(|old| !is_replaced(old)) {
            removals.push(Change { before: change.before.take(), after: None, ..change.clone() });
        }
        writes.extend(change.after.is_some().then_some(change));
    }
    // Removals go from the inside out. Those that no write waits for go last, since a full disk could not undo them.
    let written: HashSet<PathBuf> = writes.iter().map(|change| change.path.clone()).collect();
    let above: HashSet<&Path> = written.iter().flat_map(|path| path.ancestors()).collect();
    let is_awaited = |it: &Change| {
        above.contains(&*it.path)
            || it.path.ancestors().any(|it| written.contains(it))
            || it.before.as_ref().is_some_and(Version::is_left_out)
    };
    let (first, last): (Vec<_>, Vec<_>) = removals.into_iter().rev().partition(is_awaited);
    first.into_iter().chain(writes).chain(last).collect()
}

impl<'a> Writer<'a> {
    pub fn new(store: &'a Store, keeps_all: bool) -> Self {
        Self { store, aside: Aside::new(store), keeps_all, originals: HashMap::new() }
    }

    pub fn source(&self, path: &Path, version: &Version) -> Option<Source> {
        let waiting = self.waiting_place(version).filter(|place| place.symlink_metadata().is_ok()).map(Source::Move);
        let original = || self.originals.get(path).cloned().map(Source::Copy);
        waiting.or_else(|| self.store.source(version)).or_else(original).or_else(|| self.aside.find(path, version))
    }

    fn waiting_place(&self, version: &Version) -> Option<PathBuf> {
        Some(self.store.root.join(MOVING).join(version.id.as_ref().filter(|id| !id.contains('/'))?))
    }

    /// `may_go_on` is asked before each step.
    pub fn write_all(&self, steps: &[Change], report: &mut Rewound, mut may_go_on: impl FnMut(&Rewound) -> bool) {
        let coming: HashSet<&String> = steps.iter().filter_map(|it| it.after.as_ref()?.id.as_ref()).collect();
        for step in steps {
            let Change { path, before, after, .. } = step;
            if !may_go_on(report) {
                break;
            } else if !self.store.look_for(path, false, before).is_ok_and(|now| now == *before) || !is_direct(path) {
                report.clashes.push(path.clone());
                continue;
            }
            let written = match (before, after) {
                (_, Some(after)) => self.write(step, after),
                (Some(old), None) if old.id.as_ref().is_some_and(|id| coming.contains(id)) => {
                    let place = self.waiting_place(old).unwrap_or_default();
                    fs::create_dir_all(self.store.root.join(MOVING)).and_then(|()| fs::rename(path, place))
                }
                (Some(old), None) if old.is_folder() => fs::remove_dir(path),
                (Some(old), None) if self.keeps_all || old.is_left_out() => self
                    .aside
                    .take(path)
                    .or_else(|error| if is_spare(step) { fs::remove_file(path) } else { Err(error) }),
                _ => fs::remove_file(path),
            };
            match written {
                Ok(()) => report.changes.push(step.clone()),
                // What it still holds is someone else's, or is named.
                Err(error) if error.kind() == io::ErrorKind::DirectoryNotEmpty => {}
                Err(_) => report.left_out.push(path.clone()),
            }
        }
        // What could not go to its old place goes back to where it was.
        report.changes.retain(|Change { path, before, .. }| {
            let waiting =
                before.as_ref().and_then(|it| self.waiting_place(it)).filter(|it| it.symlink_metadata().is_ok());
            let Some(place) = waiting else { return true };
            let is_free =
                path.symlink_metadata().is_err() && path.parent().is_some_and(|it| fs::create_dir_all(it).is_ok());
            let is_back = is_free && fs::rename(&place, path).is_ok();
            report.left_out.push(if is_back { path.clone() } else { place });
            !is_back
        });
        let _ = fs::remove_dir(self.store.root.join(MOVING));
    }

    fn write(&self, step @ Change { path, before, cause, .. }: &Change, after: &Version) -> io::Result<()> {
        let set_mode = |path: &Path, mode: u32| {
            if after.is_link() { Ok(()) } else { fs::set_permissions(path, Permissions::from_mode(mode & 0o7777)) }
        };
        if after.is_folder() && !after.is_left_out() {
            // What is to go into it must still be written.
            return fs::create_dir_all(path).and_then(|()| set_mode(path, after.mode | 0o700));
        }
        let in_place = before.as_ref().filter(|old| !old.is_link() && !after.is_link());
        let source = match in_place.filter(|old| old.sha256 == after.sha256) {
            // A file's other names share its mode, so this one gets a copy of its own.
            Some(old) if old.mode != after.mode && path.metadata()?.nlink() > 1 => Source::Copy(path.clone()),
            Some(_) => return set_mode(path, after.mode),
            None => self.source(path, after).ok_or(io::ErrorKind::NotFound)?,
        };
        let folder = path.parent().unwrap_or(path);
        if before.is_some() && self.keeps_all {
            self.aside.keep_copy(path).or_else(|error| if is_spare(step) { Ok(()) } else { Err(error) })?;
        }
        fs::create_dir_all(folder)?;
        let is_written = match &source {
            Source::Move(from) => fs::rename(from, path).is_ok(),
            // Its other names change with it only if they did in the edit.
            Source::Bytes(bytes) if in_place.is_some() && (path.metadata()?.nlink() == 1 || *cause == Cause::Edit) => {
                disk::rewrite(path, bytes).is_ok()
            }
            _ => false,
        };
        if is_written {
            return if path.symlink_metadata()?.mode() == after.mode { Ok(()) } else { set_mode(path, after.mode) };
        }
        let make = |draft: &Path| {
            let made = match &source {
                Source::Bytes(target) if after.is_link() => {
                    std::os::unix::fs::symlink(OsStr::from_bytes(target), draft)
                }
                Source::Bytes(bytes) => disk::create(draft, bytes, Some(after.mode & 0o7777)),
                Source::Copy(from) | Source::Move(from) => aside::copy(from, draft),
            };
            made.and_then(|()| set_mode(draft, after.mode)).inspect_err(|_| drop(fs::remove_file(draft)))
        };
        let draft = tempfile::Builder::new().prefix(disk::DRAFT).make_in(folder, make)?;
        if before.is_some() { draft.persist(path) } else { draft.persist_noclobber(path) }.map_err(|it| it.error)
    }
}

/// Whether what a step replaces is a file tool's text, which the conversation holds too.
fn is_spare(step: &Change) -> bool {
    step.cause == Cause::Edit && step.before.as_ref().is_some_and(|old| !old.is_left_out())
}
