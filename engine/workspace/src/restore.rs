//! Takes changes back. A file that is not as they left it holds someone else's work, and stays as it is.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rhagent_config::disk;

pub use rhagent_core::Restored;

use crate::change::{Cause, Change, Version, by_path};
use crate::store::Store;

/// Gives the bytes that a path is to hold.
pub(crate) type Contents<'a> = &'a dyn Fn(&Path, &Version) -> io::Result<Vec<u8>>;

/// The writes that take `changes` back. What they cannot is noted in `restored`.
pub(crate) fn plan_revert(store: &Store, changes: &[Change], restored: &mut Restored) -> Vec<Change> {
    let (mut planned, mut homeless) = (Vec::new(), HashSet::new());
    for (path, changes) in by_path(changes) {
        let is_unknown = |version: &Option<Version>| version.as_ref().is_some_and(Version::is_left_out);
        // What is there now is kept first, so that this can be taken back too.
        let now = store.look(path, true).unwrap_or(Some(Version::LEFT_OUT));
        if changes.iter().any(|change| is_unknown(&change.before) || is_unknown(&change.after)) {
            restored.left_out.push(path.into());
            continue;
        }
        if now == changes[0].before && changes.last().is_some_and(|last| last.after != now) {
            continue;
        }
        // Someone's save between two changes is as far back as it goes.
        let mut wanted = &now;
        for change in changes.iter().rev().skip_while(|change| change.after != now) {
            if change.after != *wanted {
                break;
            }
            wanted = &change.before;
        }
        if *wanted != changes[0].before {
            restored.clashes.push(path.into());
            let was_removed = changes.iter().filter(|change| change.after.is_none());
            homeless.extend(was_removed.filter_map(|change| change.before.as_ref()?.sha256.clone()));
        }
        if wanted.as_ref().is_some_and(|it| !it.is_folder() && store.contents(it).is_err()) {
            restored.left_out.push(path.into());
        } else if *wanted != now {
            planned.push(Change {
                path: path.into(),
                before: now.clone(),
                after: wanted.clone(),
                cause: changes[0].cause,
            });
        }
    }
    // A file that was moved, and cannot go back since its old name is taken, is the only copy.
    planned.retain(|Change { path, before, after, .. }| {
        let hash = before.as_ref().and_then(|it| it.sha256.as_ref());
        let stays = after.is_none() && hash.is_some_and(|hash| homeless.contains(hash));
        restored.clashes.extend(stays.then(|| path.clone()));
        !stays
    });
    planned
}

/// Makes changes that are in order of path, each only if the file is still as it says.
pub(crate) fn write_all(store: &Store, planned: Vec<Change>, contents: Contents, restored: &mut Restored, stops: bool) {
    let is_folder = |version: &Option<Version>| version.as_ref().is_some_and(Version::is_folder);
    let (mut removals, mut writes) = (Vec::new(), Vec::new());
    for mut change in planned {
        if change.before.is_some() && (change.after.is_none() || is_folder(&change.before) != is_folder(&change.after))
        {
            removals.push(Change::new(change.path.clone(), change.before.take(), None));
        }
        writes.extend(change.after.is_some().then_some(change));
    }
    // Removals go from the inside out. Those that are in no write's way go last, since a full disk could not undo them.
    let written: HashSet<PathBuf> = writes.iter().map(|change| change.path.clone()).collect();
    let above: HashSet<&Path> = written.iter().flat_map(|path| path.ancestors()).collect();
    let is_in_the_way = |it: &Change| above.contains(&*it.path) || it.path.ancestors().any(|it| written.contains(it));
    let (first, last): (Vec<_>, Vec<_>) = removals.into_iter().rev().partition(is_in_the_way);
    for change in first.into_iter().chain(writes).chain(last) {
        if stops && restored.has_faults() {
            break;
        }
        let is_expected = store.look(&change.path, false).is_ok_and(|now| now == change.before);
        if !is_expected || !is_direct(&change.path) {
            restored.clashes.push(change.path);
            continue;
        }
        match write(contents, &change) {
            Ok(()) => restored.changes.push(change),
            // It holds what was ignored, or someone else's files.
            Err(_) if is_folder(&change.before) => {}
            Err(_) => restored.left_out.push(change.path),
        }
    }
    restored.clashes.sort();
    restored.clashes.dedup();
}

/// Whether no link would lead a write elsewhere.
pub(crate) fn is_direct(path: &Path) -> bool {
    let nearest = path.ancestors().skip(1).find(|folder| folder.symlink_metadata().is_ok());
    nearest.is_some_and(|folder| folder.is_dir() && folder.canonicalize().is_ok_and(|real| real == folder))
}

fn write(contents: Contents, Change { path, before, after, cause }: &Change) -> io::Result<()> {
    let Some(after) = after else { return fs::remove_file(path).or_else(|_| fs::remove_dir(path)) };
    if after.is_folder() {
        // What is to go into it must still be written.
        return fs::create_dir_all(path)
            .and_then(|()| fs::set_permissions(path, Permissions::from_mode(after.mode | 0o700)));
    }
    let (bytes, mode) = (contents(path, after)?, after.mode & 0o7777);
    match before {
        Some(before) if !before.is_link() && !after.is_link() => {
            if before.sha256 != after.sha256 || after.is_left_out() {
                // Its other names change with it only if they did in the edit. Its owner may have made it read-only.
                if (path.metadata()?.nlink() > 1 && *cause != Cause::Edit) || disk::rewrite(path, &bytes).is_err() {
                    disk::write_atomic(path, &bytes, disk::Access::Unchanged)?;
                }
            }
            if before.mode == after.mode { Ok(()) } else { fs::set_permissions(path, Permissions::from_mode(mode)) }
        }
        _ => {
            before.iter().try_for_each(|_| fs::remove_file(path))?;
            if !after.is_link() {
                return disk::create(path, &bytes, Some(mode));
            }
            path.parent().into_iter().try_for_each(fs::create_dir_all)?;
            std::os::unix::fs::symlink(OsStr::from_bytes(&bytes), path)
        }
    }
}
