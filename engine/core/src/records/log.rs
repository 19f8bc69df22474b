//! What a conversation keeps beside its messages: its file, its spending, its changes to files and extensions' values.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use serde_json::Value;

use super::budget::Spending;
use super::journal::Journal;
use super::transcript::{Record, Transcript};
use crate::types::seen::{Seen, SeenFiles};
use crate::types::{Arguments, Change, CoreConfig, Error, Memory, Result, ValueMap, Values};

/// What it takes to undo a turn.
#[derive(Clone)]
struct Turn {
    changes: Vec<Change>,
    values_before: ValueMap,
}

/// What it takes to undo a rewind.
#[derive(Clone)]
struct BeforeRewind {
    turns: Vec<Turn>,
    values: ValueMap,
    changes: Vec<Change>,
}

#[derive(Default)]
pub struct Log {
    pub transcript: Option<Transcript>,
    /// Where the running turn is recorded too, and its key there.
    pub journal: Option<(Arc<Journal>, String)>,
    pub spent: Spending,
    pub memory: Memory,
    /// Its subagents and its hooks' work have this too.
    pub shared_memory: Memory,
    /// Someone may rewind it, so what its turns change is recorded.
    pub takes_snapshots: bool,
    values: ValueMap,
    /// The values as they were when the turn was sent, since its first hook runs before it is recorded.
    values_at_send: Option<ValueMap>,
    turns: Vec<Turn>,
    rewinds: Vec<BeforeRewind>,
    seen: Vec<SeenFiles>,
}

impl Log {
    pub fn of(transcript: Option<Transcript>) -> Self {
        Self { transcript, takes_snapshots: true, ..Self::default() }
    }

    /// Fails once if the file cannot be written. From then on the conversation is in memory only.
    pub fn record(&mut self, record: &Record, config: &CoreConfig) -> Result<()> {
        self.remember(record);
        self.journal.iter().for_each(|(journal, key)| journal.record(key, record));
        let Some(transcript) = &mut self.transcript else { return Ok(()) };
        let line = serde_json::to_string(record).map_err(Error::failed)? + "\n";
        transcript.append(&config.keys.mask(&line)).inspect_err(|_| self.transcript = None)
    }

    pub fn remember(&mut self, record: &Record) {
        match record {
            Record::Turn { .. } => {
                let values_before = self.values_at_send.take().unwrap_or_else(|| self.values.clone());
                self.turns.push(Turn { changes: Vec::new(), values_before });
                self.rewinds.clear();
            }
            Record::Changes(changes) => self.add_changes(changes),
            Record::Undo {} => {
                self.turns.pop().into_iter().for_each(|turn| self.values = turn.values_before);
                self.rewinds.clear();
            }
            Record::Rewind { turns, keeps_files, changes } => {
                let (values, stayed) = (self.values.clone(), self.changes(if *keeps_files { *turns } else { 0 }));
                self.rewinds.push(BeforeRewind { turns: self.turns.clone(), values, changes: changes.clone() });
                if let Some(first) = self.turns.drain(self.turns.len().saturating_sub(*turns)..).next() {
                    self.values = first.values_before;
                }
                // Going further back must lead through whatever is now different on disk.
                self.add_changes(if *turns == 0 { changes } else { &stayed });
            }
            Record::Redo {} => {
                self.rewinds
                    .pop()
                    .into_iter()
                    .for_each(|before| (self.turns, self.values) = (before.turns, before.values));
            }
            Record::Seen(files) => self.seen.push(files.clone()),
            Record::Spent { usage, cost, .. } => self.spent.add(*usage, *cost),
            Record::Value { owner, key, value, starting } => {
                if *starting {
                    self.values_at_send.get_or_insert_with(|| self.values.clone());
                }
                let _ = self.values.set(owner, key, Some(value.clone()).filter(|it| !it.is_null()), &|_| true);
            }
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
    pub fn last_rewind(&self) -> Option<&[Change]> {
        self.rewinds.last().map(|before| &before.changes[..])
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
        self.log.upgrade().map_or(Ok(None), |log| log.lock().values.get(owner, key))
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
        let old = log.values.get(owner, key)?;
        if !only_if(old.as_ref()) {
            return Ok(false);
        }
        if old != value {
            let (owner, key, value) = (owner.into(), key.into(), value.unwrap_or_default());
            log.record(&Record::Value { owner, key, value, starting: self.starting }, &self.config)?;
        }
        Ok(true)
    }
}
