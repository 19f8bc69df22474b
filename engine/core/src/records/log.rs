//! What a conversation keeps beside its messages: its file, its spending, its changes to files and extensions' values.

use std::path::Path;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use serde_json::Value;

use super::budget::Spending;
use super::journal::Journal;
use super::transcript::{Record, Transcript};
use super::values::ValueLog;
use crate::types::seen::{Seen, SeenFiles};
use crate::types::{Arguments, Change, CoreConfig, Error, Memory, Result, Values};

/// What it takes to undo a turn.
#[derive(Clone)]
struct Turn {
    changes: Vec<Change>,
    values_before: usize,
    project: Option<String>,
}

/// What it takes to undo a rewind.
#[derive(Clone)]
struct BeforeRewind {
    turns: Vec<Turn>,
    values: ValueLog,
    changes: Vec<Change>,
    project: Option<String>,
}

#[derive(Default)]
pub struct Log {
    pub transcript: Option<Transcript>,
    /// Where the running turn is recorded too, and its key there.
    pub journal: Option<(Arc<dyn Journal>, String)>,
    pub spent: Spending,
    pub memory: Memory,
    /// Its subagents and its hooks' work have this too.
    pub shared_memory: Memory,
    /// Someone may rewind it, so what its turns change is recorded.
    pub takes_snapshots: bool,
    /// Why the file could not be written, until the user has been told.
    pub fault: Option<Error>,
    /// While a file is being read, the project in which its records were made.
    pub project: Option<String>,
    values: ValueLog,
    /// The values as they were when the turn was sent, since its first hook runs before it is recorded.
    values_at_send: Option<usize>,
    turns: Vec<Turn>,
    rewinds: Vec<BeforeRewind>,
    seen: Vec<SeenFiles>,
}

impl Log {
    pub fn of(transcript: Option<Transcript>) -> Self {
        Self { transcript, takes_snapshots: true, ..Self::default() }
    }

    /// If the file cannot be written, the conversation is in memory only from then on.
    pub fn record(&mut self, record: &Record, config: &CoreConfig) {
        self.remember(record);
        self.journal.iter().for_each(|(journal, key)| journal.record(key, record));
        let Some(transcript) = &mut self.transcript else { return };
        let line = serde_json::to_string(record).unwrap_or_default() + "\n";
        if let Err(error) = transcript.append(&config.keys.mask(&line), &config.root.to_string_lossy()) {
            (self.transcript, self.fault) = (None, Some(error));
        }
    }

    pub fn remember(&mut self, record: &Record) {
        if let Record::Value { starting: true, .. } | Record::Splice { starting: true, .. } = record {
            self.values_at_send.get_or_insert(self.values.moment());
        }
        match record {
            Record::Conversation { project, .. } => self.project = Some(project.clone()),
            Record::Turn { .. } => {
                let values_before = self.values_at_send.take().unwrap_or(self.values.moment());
                self.turns.push(Turn { changes: Vec::new(), values_before, project: self.project.clone() });
                self.rewinds.clear();
            }
            Record::Changes(changes) => self.add_changes(changes),
            Record::Undo {} => {
                self.turns.pop().into_iter().for_each(|turn| self.values.go_back_to(turn.values_before));
                self.rewinds.clear();
            }
            Record::Rewind { turns, files_of, keeps_files, changes } => {
                let (values, stayed) = (self.values.clone(), self.changes(if *keeps_files { *turns } else { 0 }));
                let project = self.project.clone();
                self.rewinds.push(BeforeRewind {
                    turns: self.turns.clone(),
                    values,
                    changes: changes.clone(),
                    project,
                });
                if let Some(first) = self.turns.drain(self.turns.len().saturating_sub(*turns)..).next() {
                    self.values.go_back_to(first.values_before);
                }
                match files_of {
                    Some(count) => self.turns.iter_mut().rev().take(*count).for_each(|turn| turn.changes.clear()),
                    // Going further back must lead through whatever is now different on disk.
                    None => self.add_changes(if *turns == 0 { changes } else { &stayed }),
                }
            }
            Record::Redo {} => {
                if let Some(before) = self.rewinds.pop() {
                    (self.turns, self.values) = (before.turns, before.values);
                }
            }
            Record::Seen(files) => self.seen.push(files.clone()),
            Record::Spent { usage, cost, .. } => self.spent.add(*usage, *cost),
            Record::Value { owner, key, value, .. } => self.values.apply(owner, key, (0, 0), value.to_string()),
            Record::Splice { owner, key, keeps, text, .. } => self.values.apply(owner, key, *keeps, text.clone()),
            _ => {}
        }
    }

    /// Gives the tools back what they knew, in a conversation that was resumed or forked.
    pub fn restore_memory(&self) {
        self.seen.iter().for_each(|files| self.memory.get::<Seen>().restore(files));
    }

    pub fn id(&self) -> Option<String> {
        self.transcript.as_ref().map(|transcript| transcript.id.clone())
    }

    fn add_changes(&mut self, changes: &[Change]) {
        self.turns.last_mut().into_iter().for_each(|turn| turn.changes.extend_from_slice(changes));
    }

    fn last_turns(&self, count: usize) -> impl Iterator<Item = &Turn> {
        self.turns.iter().skip(self.turns.len().saturating_sub(count))
    }

    /// What the last few turns did to files, oldest first.
    pub fn changes(&self, turns: usize) -> Vec<Change> {
        self.last_turns(turns).flat_map(|turn| turn.changes.clone()).collect()
    }

    /// What the last rewind did to files, if it can still be taken back.
    pub fn last_rewind(&self, root: &Path) -> Result<&[Change]> {
        let before = self.rewinds.last().ok_or_else(|| Error::failed("there is no rewind to take back"))?;
        check_project(before.project.as_deref(), &before.changes, root).map(|()| &before.changes[..])
    }

    /// Fails if one of the last few turns changed files while it worked in another project.
    pub fn check_project(&self, turns: usize, root: &Path) -> Result<()> {
        self.last_turns(turns).try_for_each(|turn| check_project(turn.project.as_deref(), &turn.changes, root))
    }

    pub fn fork(&self, config: &CoreConfig) -> Result<Self> {
        let transcript = self.transcript.as_ref().map(|transcript| transcript.fork(config)).transpose()?;
        Ok(Self {
            spent: self.spent,
            values: self.values.clone(),
            turns: self.turns.clone(),
            rewinds: self.rewinds.clone(),
            seen: self.seen.clone(),
            ..Self::of(transcript)
        })
    }
}

fn check_project(project: Option<&str>, changes: &[Change], root: &Path) -> Result<()> {
    match project.filter(|project| *project != root.to_string_lossy() && !changes.is_empty()) {
        Some(other) => Err(Error::failed(format!("nothing was taken back, since that changed the files of {other}"))
            .help("resume the conversation there, or rewind only the conversation")),
        None => Ok(()),
    }
}

/// A conversation's values. It does not keep the conversation's file open.
pub struct LoggedValues {
    pub log: Weak<Mutex<Log>>,
    pub config: Arc<CoreConfig>,
    /// They are set by `on_start`, so they belong to the turn that is about to be recorded.
    pub starting: bool,
}

impl Values for LoggedValues {
    fn all(&self, owner: &str) -> Result<Arguments> {
        self.log.upgrade().map_or_else(|| Ok(Arguments::new()), |log| log.lock().values.all(owner))
    }

    fn get(&self, owner: &str, key: &str) -> Result<Option<Value>> {
        Ok(self.log.upgrade().and_then(|log| log.lock().values.get(owner, key)))
    }

    fn set(
        &self,
        owner: &str,
        key: &str,
        value: Option<Value>,
        only_if: &dyn Fn(Option<&Value>) -> bool,
    ) -> Result<bool> {
        let log = self.log.upgrade().ok_or_else(|| Error::failed("the conversation is closed"))?;
        let mut log = log.lock();
        let old = log.values.get(owner, key);
        if !only_if(old.as_ref()) {
            return Ok(false);
        }
        if old != value {
            let (owner, key, value) = (owner.into(), key.into(), value.unwrap_or_default());
            let record = log.values.record_of(owner, key, value, self.starting, &self.config.keys);
            log.record(&record, &self.config);
        }
        Ok(true)
    }
}
