//! Works out what one turn changed, and tells that apart from what others saved meanwhile.
//!
//! An edit is looked at before and after. Commands cost two scans in all: one before the first, and one when the turn
//! ends. What changed between those is the turn's if it changed while a command was running.

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::change::{Change, Version};
use super::index::{Index, Stamp, find};
use super::scan::{now_ns, scan};
use super::store::Store;

/// Files are stamped by a clock that may lag this far.
const LAG_NS: u64 = 20_000_000;
/// With less than this to read again next time, writing the index would cost more.
const WORTH_SAVING: u64 = 1 << 20;

pub struct Tracker {
    pub store: Store,
    /// When each command began and ended.
    periods: Mutex<Vec<(u64, u64)>>,
    /// The scan before the first command, and when it began.
    baseline: std::sync::OnceLock<Option<(Index, u64)>>,
    /// What is known of the files that were edited. For those that a scan has seen too, this is the newer.
    edited: Mutex<HashMap<PathBuf, Option<Version>>>,
}

impl Tracker {
    pub fn new(store: Store) -> Self {
        Self { store, periods: Mutex::default(), baseline: Default::default(), edited: Mutex::default() }
    }

    pub fn has_baseline(&self) -> bool {
        self.baseline.get().is_some()
    }

    /// Whether [`finish`](Self::finish) has anything to do.
    pub fn is_used(&self) -> bool {
        !self.periods.lock().is_empty() || !self.edited.lock().is_empty()
    }

    /// Scans the project, unless this turn has. Only the call that tried gets the error.
    pub fn take_baseline(&self, cancel: &CancellationToken) -> io::Result<()> {
        let mut outcome = Ok(());
        self.baseline.get_or_init(|| {
            let (began, file) = (now_ns(), self.store.index_file());
            let found = scan(&self.store, &Index::load(&file), cancel).map_err(|error| outcome = Err(error)).ok()?;
            if found.read > WORTH_SAVING {
                let _ = found.index.save(&file);
            }
            for (path, version) in self.edited.lock().iter_mut() {
                *version = self.store.look(path, true).unwrap_or(Some(Version::LEFT_OUT));
            }
            Some((found.index, began))
        });
        outcome
    }

    /// Notes that a command begins. Gives the number to end it by.
    pub fn begin_command(&self) -> usize {
        let mut periods = self.periods.lock();
        periods.push((now_ns() - LAG_NS, u64::MAX));
        periods.len() - 1
    }

    pub fn end_command(&self, number: usize) {
        self.periods.lock()[number].1 = now_ns();
    }

    /// Looks at files that are about to be edited, and at the folders that they lack. Gives the paths for
    /// [`after_edit`](Self::after_edit), and what this turn's commands have done to them so far.
    pub fn before_edit(&self, files: &[PathBuf]) -> (Vec<PathBuf>, Vec<Change>) {
        let missing = files.iter().flat_map(|file| file.ancestors().skip(1).take_while(|folder| !folder.exists()));
        let paths: Vec<PathBuf> = files.iter().cloned().chain(missing.map(PathBuf::from)).collect();
        let (mut edited, mut changes) = (self.edited.lock(), Vec::new());
        for path in &paths {
            let known = edited.get(path).cloned();
            // A version between two edits of one turn is never gone back to, so it is not kept.
            if known.as_ref().is_some_and(|known| self.store.look(path, false).is_ok_and(|now| now == *known)) {
                continue;
            }
            let now = self.store.look(path, true).unwrap_or(Some(Version::LEFT_OUT));
            if let Some(Some((index, _))) = self.baseline.get() {
                let before = known.unwrap_or_else(|| index.get(path).map(|entry| entry.version.clone()));
                changes.extend(self.by_command(path.clone(), before, now.clone(), &HashSet::new()));
            }
            edited.insert(path.clone(), now);
        }
        (paths, changes)
    }

    pub fn after_edit(&self, paths: Vec<PathBuf>) -> Vec<Change> {
        let mut edited = self.edited.lock();
        let change = |path: PathBuf| {
            let now = self.store.look(&path, false).unwrap_or(Some(Version::LEFT_OUT));
            let before = edited.insert(path.clone(), now.clone())?;
            Change::between(path, before, now)
        };
        paths.into_iter().filter_map(change).collect()
    }

    /// What commands have changed, beyond what was given out already.
    pub fn finish(&self) -> Vec<Change> {
        let edited = std::mem::take(&mut *self.edited.lock());
        let mut changes = Vec::new();
        for (path, known) in &edited {
            let now = self.store.look(path, true).unwrap_or(Some(Version::LEFT_OUT));
            changes.extend(self.by_command(path.clone(), known.clone(), now, &HashSet::new()));
        }
        if !self.periods.lock().is_empty() {
            let before = self.baseline.get().and_then(Option::as_ref).map(|(index, _)| index);
            match before.and_then(|it| Some((it, scan(&self.store, it, &CancellationToken::new()).ok()?))) {
                Some((before, after)) => {
                    changes.extend(self.compare(before, &after.index).filter(|it| !edited.contains_key(&it.path)));
                }
                None => changes.push(Change::unknown(&self.store.root)),
            }
        }
        for hash in changes.iter().filter_map(|change| change.before.as_ref()?.sha256.as_ref()) {
            let _ = self.store.renew(hash);
        }
        self.store.sweep_if_due();
        changes
    }

    fn compare(&self, before: &Index, after: &Index) -> impl Iterator<Item = Change> {
        let (mut differing, mut moved) = (Vec::new(), HashSet::new());
        for (folder, entries) in &before.0 {
            let later = after.0.get(folder).map_or(&[][..], Vec::as_slice);
            for (at, old) in entries.iter().enumerate() {
                let new = later.get(at).filter(|new| new.name == old.name).or_else(|| find(later, &old.name));
                if new.is_some_and(|new| {
                    new.version == old.version && (new.stamp == old.stamp || !old.version.is_left_out())
                }) {
                    continue;
                }
                let path = Path::new(folder).join(&old.name);
                // It may only have become ignored.
                let now = new.map(|new| new.version.clone()).or_else(|| self.store.look(&path, true).ok().flatten());
                moved.extend((!old.version.is_left_out()).then_some(old.stamp.inode));
                differing.push((path, Some(old.version.clone()), now));
            }
        }
        for (folder, entries) in &after.0 {
            let earlier = before.0.get(folder).map_or(&[][..], Vec::as_slice);
            for (at, new) in entries.iter().enumerate() {
                if earlier.get(at).is_none_or(|old| old.name != new.name) && find(earlier, &new.name).is_none() {
                    differing.push((Path::new(folder).join(&new.name), None, Some(new.version.clone())));
                }
            }
        }
        differing.into_iter().filter_map(move |(path, before, after)| self.by_command(path, before, after, &moved))
    }

    /// The change, if a command made it. `moved` has the inodes of kept files that have left their places.
    fn by_command(
        &self,
        path: PathBuf,
        mut before: Option<Version>,
        after: Option<Version>,
        moved: &HashSet<u64>,
    ) -> Option<Change> {
        let began = self.baseline.get()?.as_ref()?.1 - LAG_NS;
        // A file that is gone has no time, and bringing it back loses nothing.
        if let Ok(about) = path.symlink_metadata() {
            let born = about.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
            let born = born.map(|born| born.as_nanos() as u64);
            let stamp = Stamp::of(&about);
            let slack = if stamp.changed_ns % 1_000_000_000 == 0 { 2_000_000_000 } else { 0 };
            let is_ours = |time: u64| self.periods.lock().iter().any(|(from, to)| (from - slack..=*to).contains(&time));
            // Moving a folder does not stamp what is in it.
            let has_moved = before.is_none() && moved.contains(&stamp.inode) && stamp.changed_ns < began + LAG_NS;
            if !is_ours(born.filter(|born| about.is_dir() && *born > began).unwrap_or(stamp.changed_ns)) && !has_moved {
                return None;
            }
            // It is older than the turn, so it was ignored, and removing it would lose the only copy.
            if before.is_none() && !moved.contains(&stamp.inode) && born.is_some_and(|born| born < began) {
                before = Some(if about.is_dir() { Version::FOLDER } else { Version::LEFT_OUT });
            }
        }
        Change::between(path, before, after)
    }
}
