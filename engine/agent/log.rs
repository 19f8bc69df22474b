//! What a conversation keeps beside its messages: its file, its spending, its edits and extensions' values.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use serde_json::Value;

use super::budget::Spending;
use super::transcript::{Record, Transcript};
use super::undo::Edit;
use crate::config::Config;
use crate::tools::{Seen, SeenFiles};
use crate::types::{Arguments, Error, Memory, Result, ValueMap, Values};

/// What it takes to undo a turn.
#[derive(Clone)]
struct Turn {
    edits: Vec<Edit>,
    values_before: ValueMap,
}

#[derive(Default)]
pub struct Log {
    pub transcript: Option<Transcript>,
    pub spent: Spending,
    pub memory: Memory,
    values: ValueMap,
    /// The values as they were when the turn was sent, since its first hook runs before it is recorded.
    values_at_send: Option<ValueMap>,
    turns: Vec<Turn>,
    seen: Vec<SeenFiles>,
}

impl Log {
    pub fn of(transcript: Option<Transcript>) -> Self {
        Self { transcript, ..Self::default() }
    }

    /// Fails once if the file cannot be written. From then on the conversation is in memory only.
    pub fn record(&mut self, record: &Record, config: &Config) -> Result<()> {
        self.remember(record);
        let Some(transcript) = &mut self.transcript else { return Ok(()) };
        let line = serde_json::to_string(record).map_err(Error::failed)? + "\n";
        transcript.append(&config.keys.mask(&line)).inspect_err(|_| self.transcript = None)
    }

    pub fn remember(&mut self, record: &Record) {
        match record {
            Record::Turn { .. } => {
                let values_before = self.values_at_send.take().unwrap_or_else(|| self.values.clone());
                self.turns.push(Turn { edits: Vec::new(), values_before });
            }
            Record::Edit(edit) => self.turns.last_mut().into_iter().for_each(|turn| turn.edits.push(edit.clone())),
            Record::Undo {} => self.turns.pop().into_iter().for_each(|turn| self.values = turn.values_before),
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

    pub fn last_edits(&self) -> &[Edit] {
        self.turns.last().map_or(&[], |turn| &turn.edits)
    }

    pub fn fork(&self, config: &Config) -> Result<Self> {
        let transcript = self.transcript.as_ref().map(|transcript| transcript.fork(&config.paths)).transpose()?;
        Ok(Self {
            spent: self.spent,
            values: self.values.clone(),
            turns: self.turns.clone(),
            seen: self.seen.clone(),
            ..Self::of(transcript)
        })
    }
}

/// A conversation's values. It does not keep the conversation's file open.
pub struct LoggedValues {
    pub log: Weak<Mutex<Log>>,
    pub config: Arc<Config>,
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
