//! Works out what one turn changed, and tells that apart from what others saved meanwhile.
//!
//! An edit is looked at before and after. Commands cost two scans in all: one before the first, and one when the turn
//! ends. What changed between those is the turn's if it changed while a command was running.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::change::{Cause, Change, Version};
use crate::index::Stamp;
use crate::scan::{Scan, now_ns, scan, scan_project};
use crate::store::Store;

/// Files are stamped by a clock that may lag this far.
const LAG_NS: u64 = 20_000_000;

/// The latest edit of each file by any turn of this process, so that one turn's command does not claim another's edit.
static EDITS: Mutex<BTreeMap<PathBuf, Edit>> = Mutex::new(BTreeMap::new());
const MAX_EDITS: usize = 10_000;
/// Whose it was, what it left, and when.
type Edit = (u64, Option<Version>, u64);

pub struct Tracker {
    id: u64,
    pub store: Store,
    pub(crate) follows_commands: bool,
    /// When each command began and ended.
    periods: Mutex<Vec<(u64, u64)>>,
    /// The scan before the first command, and when it began.
    baseline: std::sync::OnceLock<Option<(Scan, u64)>>,
    /// What is known of the files that were edited. For those that a scan has seen too, this is the newer.
    edited: Mutex<HashMap<PathBuf, Option<Version>>>,
}

impl Tracker {
    pub fn has_baseline(&self) -> bool {
        self.baseline.get().is_some()
    }

    pub fn is_used(&self) -> bool {
        !self.periods.lock().is_empty() || !self.edited.lock().is_empty()
    }

    pub fn take_baseline(&self, cancel: &CancellationToken) -> io::Result<()> {
        let mut outcome = Ok(());
        self.baseline.get_or_init(|| {
            let began = now_ns();
            let found = scan_project(&self.store, cancel).map_err(|error| outcome = Err(error)).ok()?;
            for (path, version) in self.edited.lock().iter_mut() {
                *version = self.store.look(path, true).unwrap_or(Some(Version::LEFT_OUT));
            }
            Some((found, began))
        });
        outcome
    }

    pub fn begin_command(&self) -> usize {
        let mut periods = self.periods.lock();
        periods.push((now_ns() - LAG_NS, u64::MAX));
        periods.len() - 1
    }

    pub fn end_command(&self, number: usize) {
        self.periods.lock()[number].1 = now_ns();
    }

    pub fn before_edit(&self, files: &[PathBuf]) -> (Vec<PathBuf>, Vec<Change>) {
        let missing = files.iter().flat_map(|file| file.ancestors().skip(1).take_while(|folder| !folder.exists()));
        let paths: Vec<PathBuf> = files.iter().cloned().chain(missing.map(PathBuf::from)).collect();
        let (mut edited, mut changes) = (self.edited.lock(), Vec::new());
        let has_moved = |inode| self.baseline().is_some_and(|scan| scan.index.has_moved(inode));
        for path in &paths {
            let known = edited.get(path).cloned();
            // A version between two edits of one turn is never gone back to, so it is not kept.
            if known.as_ref().is_some_and(|known| self.store.look(path, false).is_ok_and(|now| now == *known)) {
                continue;
            }
            let now = self.store.look(path, true).unwrap_or(Some(Version::LEFT_OUT));
            let scanned = self.baseline().filter(|scan| self.covers(scan, path));
            if let Some(before) = known.or_else(|| Some(scanned?.index.get(path).map(|entry| entry.version.clone()))) {
                changes.extend(self.by_command(path.clone(), before, now.clone(), &has_moved));
            }
            edited.insert(path.clone(), now);
        }
        (paths, changes)
    }

    pub fn start_from(&self, path: &Path, unsaved: &[u8]) {
        if let Some(Some(version)) = self.edited.lock().get_mut(path) {
            *version = self.store.version_of(unsaved, version.mode, true).unwrap_or(Version::LEFT_OUT);
        }
    }

    pub fn after_edit(&self, paths: Vec<PathBuf>) -> Vec<Change> {
        let mut edited = self.edited.lock();
        let change = |path: PathBuf| {
            let now = self.store.look(&path, false).unwrap_or(Some(Version::LEFT_OUT));
            let change = Change::between(path.clone(), edited.insert(path, now.clone())?, now)?;
            let mut all = EDITS.lock();
            if all.len() >= MAX_EDITS {
                all.clear();
            }
            all.insert(change.path.clone(), (self.id, change.after.clone(), now_ns()));
            Some(Change { cause: Cause::Edit, ..change })
        };
        paths.into_iter().filter_map(change).collect()
    }

    pub fn remaining_changes(&self) -> Vec<Change> {
        let edited = std::mem::take(&mut *self.edited.lock());
        let before = self.baseline().map(|scan| &scan.index);
        let after =
            before.and_then(|before| scan(&self.store, &self.store.root, before, &CancellationToken::new()).ok());
        let differences =
            before.zip(after.as_ref()).map(|(before, after)| before.differences(&after.index)).unwrap_or_default();
        let kept = differences.iter().filter_map(|(_, old, _)| old.filter(|old| !old.version.is_left_out()));
        let moved: HashSet<u64> = kept.map(|old| old.stamp.inode).collect();
        let mut changes = Vec::new();
        for (path, known) in &edited {
            let now = self.store.look(path, true).unwrap_or(Some(Version::LEFT_OUT));
            changes.extend(self.by_command(path.clone(), known.clone(), now, &|inode| moved.contains(&inode)));
        }
        for (path, old, new) in differences.into_iter().filter(|(path, ..)| !edited.contains_key(path)) {
            // It may only have become ignored.
            let now = new.map(|new| new.version.clone()).or_else(|| self.store.look(&path, true).ok().flatten());
            changes.extend(
                self.by_command(path, old.map(|old| old.version.clone()), now, &|inode| moved.contains(&inode)),
            );
        }
        if after.is_none() && !self.periods.lock().is_empty() {
            changes.push(Change::unknown(&self.store.root));
        }
        for hash in changes.iter().filter_map(|change| change.before.as_ref()?.sha256.as_ref()) {
            let _ = self.store.renew(hash);
        }
        self.store.sweep_if_due();
        changes
    }

    pub fn new(store: Store, follows_commands: bool) -> Self {
        Self {
            follows_commands,
            id: fastrand::u64(..),
            store,
            periods: Mutex::default(),
            baseline: Default::default(),
            edited: Mutex::default(),
        }
    }

    fn baseline(&self) -> Option<&Scan> {
        self.baseline.get()?.as_ref().map(|(scan, _)| scan)
    }

    /// Whether a scan would have seen the path, had it existed.
    fn covers(&self, scan: &Scan, path: &Path) -> bool {
        path.starts_with(&self.store.root) && !scan.ignored.iter().any(|ignored| path.starts_with(ignored))
    }

    /// The change, if a command made it. `moved` has the inodes of kept files that have left their places.
    fn by_command(
        &self,
        path: PathBuf,
        before: Option<Version>,
        after: Option<Version>,
        has_moved: &dyn Fn(u64) -> bool,
    ) -> Option<Change> {
        let ((baseline, began), change) = (self.baseline.get()?.as_ref()?, Change::between(path, before, after)?);
        let is_anothers = |(id, version, time): &Edit| *id != self.id && *version == change.after && time >= began;
        if EDITS.lock().get(&change.path).is_some_and(is_anothers) {
            return None;
        }
        // A file that is gone has no time, and bringing it back loses nothing.
        let Ok(about) = change.path.symlink_metadata() else { return Some(change) };
        let born =
            about.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok()).map(|it| it.as_nanos() as u64);
        let (stamp, is_old) = (Stamp::of(&about), born.is_some_and(|born| born < began - LAG_NS));
        let slack = if stamp.changed_ns % 1_000_000_000 == 0 { 2_000_000_000 } else { 0 };
        let time = born.filter(|_| about.is_dir() && !is_old).unwrap_or(stamp.changed_ns);
        let is_in_a_command = self.periods.lock().iter().any(|(from, to)| (from - slack..=*to).contains(&time));
        let was_scanned = self.covers(baseline, &change.path);
        let is_another =
            was_scanned && baseline.index.get(&change.path).is_none_or(|old| old.stamp.inode != stamp.inode);
        // Moving a folder does not stamp what is in it.
        let came_with_folder = is_another && stamp.changed_ns < *began && has_moved(stamp.inode);
        if !is_in_a_command && !came_with_folder {
            return None;
        }
        // It was there before, where no scan saw it. Taking it back would lose the only copy.
        let was_unseen = (is_another && is_old && !has_moved(stamp.inode)) || (!was_scanned && change.before.is_none());
        if was_unseen { (!about.is_dir()).then(|| Change::unknown(&change.path)) } else { Some(change) }
    }
}
