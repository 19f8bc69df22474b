//! Tells what a turn's commands did from what others did.
//!
//! The sandbox's broker knows. Without it, a change counts as the turn's if it was made while a command ran.

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};
use std::fs::{File, Metadata};
use std::io::{self, BufRead, BufReader, Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use tokio_util::sync::CancellationToken;

use crate::change::{Cause, Change, Version, repository_of};
use crate::index::{Entry, Index, Stamp};
use crate::notes::Notes;
use crate::scan::{Purpose, scan};
use crate::store::Store;

/// Files are stamped by a clock that may lag this far.
pub(crate) const LAG_NS: u64 = 20_000_000;

pub(crate) struct Witness<'a> {
    tracker: &'a str,
    store: &'a Store,
    notes: &'a Notes,
    baseline: &'a Index,
    /// What other turns' edits have left, in this process or another.
    others: OnceCell<HashMap<PathBuf, Option<Version>>>,
    origins: OnceCell<Origins<'a>>,
}

/// The files of the first snapshot, by what a moved, copied or packed one would have in common with them.
struct Origins<'a> {
    hashes: HashSet<&'a str>,
    inodes: HashSet<u64>,
    times: HashMap<u64, Vec<(&'a Path, &'a Entry)>>,
}

impl<'a> Witness<'a> {
    pub fn new(tracker: &'a str, store: &'a Store, notes: &'a Notes, baseline: &'a Index) -> Self {
        Self { tracker, store, notes, baseline, others: OnceCell::new(), origins: OnceCell::new() }
    }

    /// What the first snapshot had at a path, unless it did not look there.
    pub fn scanned(&self, path: &Path) -> Option<Option<Version>> {
        let above = path.ancestors().skip(1).find_map(|folder| self.baseline.get(folder));
        let is_unseen = above.is_some_and(|it| it.version.is_folder() && it.version.is_left_out());
        (path.starts_with(&self.store.root) && !is_unseen).then(|| self.baseline.get(path).map(|it| it.version.clone()))
    }

    /// What commands have done to the files that were not edited.
    pub fn scan_again(&self) -> io::Result<Vec<Change>> {
        let left_out = self.baseline.entries().filter_map(|(_, entry)| entry.version.id.as_ref()).collect();
        let now =
            scan(self.store, &self.store.root, self.baseline, Purpose::After(&left_out), &CancellationToken::new())?
                .index;
        // Commits stay, so a repository counts only if it came or went as a whole.
        let is_same_repository = |git: &Path| {
            let Some((old, about)) = self.baseline.get(git).zip(git.symlink_metadata().ok()) else { return false };
            now.get(git).is_some()
                && old.stamp.inode == Stamp::of(&about).inode
                && born(&about).is_none_or(|it| it <= old.stamp.changed_ns)
        };
        let differences = self.baseline.differences(&now).into_iter();
        let others = differences.filter(|(path, ..)| {
            !self.notes.known.contains_key(path) && !repository_of(path).is_some_and(is_same_repository)
        });
        let version = |entry: Option<&Entry>| entry.map(|it| it.version.clone());
        Ok(others.filter_map(|(path, old, new)| self.by_command(path, version(old), version(new))).collect())
    }

    /// The change, if a command may have made it.
    pub fn by_command(&self, path: PathBuf, before: Option<Version>, after: Option<Version>) -> Option<Change> {
        let (notes, change) = (self.notes, Change::between(path, before, after)?);
        if self.others.get_or_init(|| self.edits_of_others()).get(&change.path) == Some(&change.after) {
            return None;
        }
        let was_seen = notes.written.as_ref().map(|written| written.0.lock().contains(&change.path));
        // A file with another name can be changed through that.
        let is_linked = || change.path.symlink_metadata().is_ok_and(|it| it.is_file() && it.nlink() > 1);
        if was_seen == Some(false) && !notes.has_unseen_writes && !is_linked() {
            return None;
        }
        let change = Change { cause: if was_seen == Some(true) { Cause::Sandboxed } else { Cause::Command }, ..change };
        // A file that is gone has no time.
        let Some((after, about)) = change.after.as_ref().zip(change.path.symlink_metadata().ok()) else {
            return Some(change);
        };
        let time = if about.is_dir() { born(&about).unwrap_or(0) } else { Stamp::of(&about).changed_ns };
        let slack = if time.is_multiple_of(1_000_000_000) { 2_000_000_000 } else { 0 };
        if notes.is_after_kill(time) {
            return change.before.is_some().then_some(Change { cause: Cause::Later, ..change });
        }
        // Moving a folder does not stamp what is in it.
        let came_with_folder = time <= notes.began;
        if !came_with_folder && !notes.commands.iter().any(|(from, to)| (from - slack..=*to).contains(&time)) {
            return None;
        }
        let is_moved = !about.is_dir() && self.came_from_outside(&change.path, after, &about);
        Some(Change { cause: if is_moved { Cause::Moved } else { change.cause }, ..change })
    }

    /// Whether a file is older than the turn, and yet nothing in the first snapshot accounts for it.
    fn came_from_outside(&self, path: &Path, version: &Version, about: &Metadata) -> bool {
        let (stamp, is_old) = (Stamp::of(about), |time: u64| time < self.notes.began - LAG_NS);
        // Between file systems, `mv` makes a new file with the old one's time.
        let was_born_before = born(about).is_some_and(is_old);
        if !(was_born_before || (self.notes.has_moves && is_old(stamp.modified_ns))) || self.scanned(path).is_none() {
            return false;
        }
        let Origins { hashes, inodes, times } = self.origins.get_or_init(|| {
            let (mut inodes, mut times) = (HashSet::new(), HashMap::<_, Vec<_>>::new());
            for (folder, entry) in self.baseline.entries().filter(|(_, it)| !it.version.is_folder()) {
                inodes.insert(entry.stamp.inode);
                times.entry(entry.stamp.modified_ns).or_default().push((folder, entry));
            }
            Origins { hashes: self.baseline.hashes().collect(), inodes, times }
        });
        let has_gone = |(folder, entry): &(&Path, &Entry)| Stamp::at(&folder.join(&entry.name)) != Some(entry.stamp);
        !(version.sha256.as_ref().is_some_and(|hash| hashes.contains(&**hash))
            || (was_born_before && inodes.contains(&stamp.inode))
            || (!was_born_before && times.get(&stamp.modified_ns).is_some_and(|all| all.iter().any(has_gone))))
    }

    fn edits_of_others(&self) -> HashMap<PathBuf, Option<Version>> {
        let list = File::open(self.store.folder.join("edits"));
        let Ok(list) = list.and_then(|mut it| it.seek(SeekFrom::Start(self.notes.edits_from)).map(|_| it)) else {
            return HashMap::new();
        };
        let lines = BufReader::new(list).lines().map_while(Result::ok);
        let edits = lines.filter_map(|line| serde_json::from_str::<(String, Vec<Change>)>(&line).ok());
        edits
            .filter(|(id, _)| *id != self.tracker)
            .flat_map(|(_, changes)| changes)
            .map(|it| (it.path, it.after))
            .collect()
    }
}

fn born(about: &Metadata) -> Option<u64> {
    Some(about.created().ok()?.duration_since(UNIX_EPOCH).ok()?.as_nanos() as u64)
}
