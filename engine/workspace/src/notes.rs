//! What is known of a turn so far. It is written down as it is learnt, so that a turn that is killed can be taken back.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rhagent_config::disk;
use serde::{Deserialize, Serialize};

use crate::change::{Change, Version};
use crate::index::Stamp;

/// How long after its last sign of life a killed turn may still have written.
const LAST_BREATH_NS: u64 = 500_000_000;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Note {
    /// The first snapshot began at this time, when the project's list of edits had this length.
    Scanned(u64, u64),
    /// A command's number, and when it began and ended.
    Command(usize, u64, u64),
    /// A command names `mv`.
    Moves,
    /// A file is about to be edited, and holds `after`.
    Editing(Change),
    /// A file holds `after`, and all that led there is recorded.
    Known(Change),
}

#[derive(Default)]
pub(crate) struct Notes {
    /// What the turn's sandboxed commands changed. A kill loses it.
    pub written: Option<std::sync::Arc<rhagent_sandbox::Written>>,
    /// Something ran whose writes no broker saw.
    pub has_unseen_writes: bool,
    pub began: u64,
    pub edits_from: u64,
    pub commands: Vec<(u64, u64)>,
    pub has_moves: bool,
    /// The files that were edited. For those that a scan has seen too, this is the newer.
    pub known: HashMap<PathBuf, Option<Version>>,
    pub editing: HashSet<PathBuf>,
    /// For a turn that was killed, its last sign of life.
    killed_at: Option<u64>,
    file: Option<File>,
}

impl Notes {
    /// Takes a note, and writes it into `folder`. On a full disk it lasts only as long as the process.
    pub fn add(&mut self, note: Note, folder: &Path) {
        if self.file.is_none() && disk::create_private_dir(folder).is_ok() {
            self.file = File::options().append(true).create(true).open(folder.join("notes")).ok();
        }
        let line = serde_json::to_string(&note).unwrap_or_default() + "\n";
        self.file.iter_mut().for_each(|file| drop(file.write_all(line.as_bytes())));
        self.apply(note);
    }

    fn apply(&mut self, note: Note) {
        match note {
            Note::Scanned(began, edits_from) => (self.began, self.edits_from) = (began, edits_from),
            Note::Command(number, from, to) => match self.commands.get_mut(number) {
                Some(command) => *command = (from, to),
                None => self.commands.push((from, to)),
            },
            Note::Moves => self.has_moves = true,
            Note::Editing(Change { path, after, .. }) => {
                self.editing.insert(path.clone());
                self.known.insert(path, after);
            }
            Note::Known(Change { path, after, .. }) => {
                self.editing.remove(&path);
                self.known.insert(path, after);
            }
        }
    }

    /// Shows that the turn is still under way. It is `false` once it has ended.
    pub fn show_life(&self) -> bool {
        self.file.as_ref().is_some_and(|file| file.set_modified(SystemTime::now()).is_ok())
    }

    pub fn is_after_kill(&self, time: u64) -> bool {
        self.killed_at.is_some_and(|killed| time > killed + LAST_BREATH_NS)
    }

    pub fn of_killed_turn(folder: &Path) -> Option<Self> {
        let file = folder.join("notes");
        let mut notes = Self { killed_at: Some(Stamp::at(&file)?.modified_ns), ..Self::default() };
        let text = fs::read(file).ok()?;
        serde_json::Deserializer::from_slice(&text)
            .into_iter()
            .map_while(Result::ok)
            .for_each(|note| notes.apply(note));
        Some(notes)
    }
}
