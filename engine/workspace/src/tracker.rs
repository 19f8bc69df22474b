//! Works out what one turn changed.
//!
//! An edit is looked at before and after. Commands cost two scans in all: one before the first, and one when the turn ends.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use rhagent_core::text::{random_id, sha256};
use tokio_util::sync::CancellationToken;

use crate::change::{Cause, Change, Version};
use crate::index::{Index, Stamp};
use crate::notes::{Note, Notes};
use crate::scan::{Purpose, WORTH_SAVING, now_ns, scan};
use crate::store::Store;
use crate::sweep::sweep_if_due;
use crate::witness::{LAG_NS, Witness};

/// Takes changes, to write them into the conversation.
pub type Recorder<'a> = &'a dyn Fn(Vec<Change>);

pub struct Tracker {
    id: String,
    pub store: Store,
    pub(crate) follows_commands: bool,
    /// Holds its notes and its first snapshot, until the turn has ended.
    folder: PathBuf,
    started: SystemTime,
    pub(crate) notes: Mutex<Notes>,
    baseline: OnceLock<Option<Index>>,
    /// What cannot be taken back, in words.
    pub(crate) gap: Mutex<Option<String>>,
}

impl Tracker {
    /// For a turn of the conversation that is saved in `file`.
    pub fn new(store: Store, file: Option<&Path>, follows_commands: bool) -> Self {
        let id = file.and_then(Path::file_name).map_or_else(random_id, |name| sha256(name.as_encoded_bytes()));
        let (folder, started) =
            (store.folder.join("turns").join(&id), SystemTime::now() - Duration::from_nanos(LAG_NS));
        let (notes, baseline, gap) = Default::default();
        Self { id, store, follows_commands, folder, started, notes, baseline, gap }
    }

    /// Records what the conversation's last turn had changed, if that was killed.
    pub fn finish_killed(self, record: Recorder) {
        let Some(notes) = Notes::of_killed_turn(&self.folder) else { return };
        if notes.began > 0 {
            let mut baseline = Index::load(&self.folder.join("index"));
            baseline.0.extend(Index::load(&self.folder.join("newer")).0);
            let _ = self.baseline.set(Some(baseline));
        }
        let is_edited = |path: &PathBuf| Stamp::at(path).is_none_or(|it| !notes.is_after_kill(it.changed_ns));
        let editing = notes.editing.iter().filter(|path| is_edited(path)).cloned().collect();
        *self.notes.lock() = notes;
        self.after_edit(editing, record);
        self.end_turn(record);
    }

    pub(crate) fn has_baseline(&self) -> bool {
        self.baseline.get().is_some()
    }

    pub(crate) fn is_used(&self) -> bool {
        let notes = self.notes.lock();
        self.has_baseline() || !notes.commands.is_empty() || !notes.known.is_empty()
    }

    /// Scans the project, unless this turn has. The call that tried gets the error, or what is not covered.
    pub(crate) fn take_baseline(&self, cancel: &CancellationToken) -> Option<io::Result<Vec<PathBuf>>> {
        let mut outcome = None;
        self.baseline.get_or_init(|| {
            let (baseline, uncovered) = self.snapshot(cancel).map_err(|error| outcome = Some(Err(error))).ok()?;
            outcome = Some(Ok(uncovered));
            Some(baseline)
        });
        outcome
    }

    /// The turn's folder gets a link to the project's index and what is newer than that, so little is written.
    fn snapshot(&self, cancel: &CancellationToken) -> io::Result<(Index, Vec<PathBuf>)> {
        let (store, began, shared, own) =
            (&self.store, now_ns(), self.store.folder.join("index"), self.folder.join("index"));
        let edits_from = Stamp::at(&store.folder.join("edits")).map_or(0, |stamp| stamp.size);
        rhagent_config::disk::create_private_dir(&self.folder)?;
        let _ = fs::remove_file(&own);
        if store.object("").exists() {
            let _ = fs::hard_link(&shared, &own).or_else(|_| fs::copy(&shared, &own).map(drop));
        }
        let known = Index::load(&own);
        let found = scan(store, &store.root, &known, Purpose::Before, cancel)?;
        if found.read > WORTH_SAVING {
            let _ = found.index.save(&shared);
        }
        let mut notes = self.notes.lock();
        if known.newer_in(&found.index).save(&self.folder.join("newer")).is_ok() {
            notes.add(Note::Scanned(began, edits_from), &self.folder);
        }
        (notes.began, notes.edits_from) = (began, edits_from);
        for path in notes.known.keys().filter(|path| !notes.editing.contains(*path)).cloned().collect::<Vec<_>>() {
            notes.add(Note::Known(Change::new(path.clone(), None, store.keep(&path))), &self.folder);
        }
        Ok((found.index, found.uncovered))
    }

    /// Gives the number to end it by.
    pub(crate) fn begin_command(&self, text: &str) -> usize {
        let mut notes = self.notes.lock();
        if text.split(|it: char| !it.is_alphanumeric()).any(|word| word == "mv") {
            notes.add(Note::Moves, &self.folder);
        }
        let number = notes.commands.len();
        notes.add(Note::Command(number, now_ns() - LAG_NS, u64::MAX), &self.folder);
        number
    }

    pub(crate) fn end_command(&self, number: usize) {
        let mut notes = self.notes.lock();
        if let Some((from, _)) = notes.commands.get(number).copied() {
            notes.add(Note::Command(number, from, now_ns()), &self.folder);
        }
    }

    /// Looks at files that are about to be edited, and at the folders that they lack, and records what this turn's
    /// commands have done to them so far. Gives the paths for [`after_edit`](Self::after_edit).
    pub fn before_edit(&self, files: &[PathBuf], record: Recorder) -> Vec<PathBuf> {
        let missing = files.iter().flat_map(|file| file.ancestors().skip(1).take_while(|folder| !folder.exists()));
        let paths: HashSet<PathBuf> = files.iter().cloned().chain(missing.map(PathBuf::from)).collect();
        let mut notes = self.notes.lock();
        let (witness, mut changes, mut versions) = (self.witness(&notes), Vec::new(), Vec::new());
        for path in &paths {
            let known = notes.known.get(path).cloned();
            // A version between two edits of one turn is never gone back to, so it is not kept.
            let is_known =
                |known: &Option<Version>| self.store.look_for(path, false, known).is_ok_and(|now| now == *known);
            let now = known.clone().filter(is_known).unwrap_or_else(|| self.store.keep(path));
            if let Some((before, witness)) = known.or_else(|| witness.as_ref()?.scanned(path)).zip(witness.as_ref()) {
                let after = self.store.look_for(path, false, &before).unwrap_or(now.clone());
                changes.extend(witness.by_command(path.clone(), before, after));
            }
            versions.push(Change::new(path.clone(), None, now));
        }
        drop(witness);
        record(changes);
        versions.into_iter().for_each(|version| notes.add(Note::Editing(version), &self.folder));
        paths.into_iter().collect()
    }

    pub(crate) fn edited_unsaved(&self, path: &Path, unsaved: &[u8]) {
        let mut notes = self.notes.lock();
        if let Some(Some(saved)) = notes.known.get(path) {
            let version = self.store.version_of(unsaved, saved.mode, true).unwrap_or(Version::LEFT_OUT);
            notes.add(Note::Editing(Change::new(path.into(), None, Some(version))), &self.folder);
        }
    }

    /// Records the edit, and lists it for other turns in this project, whose commands must not claim it.
    pub fn after_edit(&self, paths: Vec<PathBuf>, record: Recorder) {
        let mut notes = self.notes.lock();
        let edit = |path: PathBuf| {
            let before = notes.known.get(&path)?.clone();
            let after = self.store.look_for(&path, false, &before).unwrap_or(Some(Version::LEFT_OUT));
            Some(Change { path, before, after, cause: Cause::Edit })
        };
        let edits: Vec<Change> = paths.into_iter().filter_map(edit).collect();
        let changes: Vec<Change> = edits.iter().filter(|it| it.before != it.after).cloned().collect();
        let line = serde_json::to_string(&(&self.id, &changes)).unwrap_or_default() + "\n";
        let list = File::options().append(true).create(true).open(self.store.folder.join("edits"));
        let _ = list.and_then(|mut list| list.write_all(line.as_bytes()));
        record(changes);
        edits.into_iter().for_each(|edit| notes.add(Note::Known(edit), &self.folder));
    }

    /// Records what commands have changed, beyond what was recorded already.
    pub fn end_turn(&self, record: Recorder) {
        let (store, notes) = (&self.store, std::mem::take(&mut *self.notes.lock()));
        let (witness, mut changes) = (self.witness(&notes), Vec::new());
        for (path, known) in &notes.known {
            let now = store.look_for(path, true, known).or_else(|_| store.look(path, false)).unwrap_or(None);
            changes.extend(witness.as_ref().and_then(|it| it.by_command(path.clone(), known.clone(), now)));
        }
        match witness.map(|witness| witness.scan_again()) {
            Some(Ok(others)) => changes.extend(others),
            _ if notes.commands.is_empty() => {}
            _ => changes.push(Change::unknown(&store.root)),
        }
        record(changes.clone());
        let _ = fs::remove_dir_all(&self.folder);
        sweep_if_due(store, &changes, self.started);
    }

    fn witness<'a>(&'a self, notes: &'a Notes) -> Option<Witness<'a>> {
        let baseline = self.baseline.get()?.as_ref().filter(|_| !notes.commands.is_empty())?;
        Some(Witness::new(&self.id, &self.store, notes, baseline))
    }
}
