//! A workflow's memory: an append-only JSON Lines file from which finished work is given again, and not redone.
//!
//! A piece of work is known by what it asks and by how often that has been asked before, so neither the order of
//! finishing nor an edit elsewhere in the script disturbs it. A line may gain fields, but must keep its meaning.

use std::collections::HashMap;
use std::fs::{File, OpenOptions, TryLockError};
use std::io::{Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::budget::Budget;
use super::transcript::Record;
use crate::types::text::{random_id, sha256};
use crate::types::{Change, CoreConfig, Error, Result};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Header {
    journal: String,
    version: u32,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(bound(deserialize = "R: Deserialize<'de>"))]
struct Line<R = Value> {
    key: String,
    /// What came before under this key no longer counts.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    restart: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    records: Vec<R>,
    #[serde(skip_serializing_if = "Option::is_none")]
    done: Option<Done>,
}

#[derive(Serialize, Deserialize)]
pub struct Done {
    mark: String,
    pub value: Value,
    /// How its workspace differed from the project afterwards.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<Change>,
    /// Its line, which tells what finished first.
    #[serde(skip)]
    pub line: usize,
}

pub struct Journal {
    pub id: String,
    pub path: PathBuf,
    /// A finished run that only read is kept only if its reads still give the same.
    pub refresh: bool,
    /// What the runs that were given again had cost.
    pub reused: Budget,
    /// The line of the work that finished last.
    pub last_done: usize,
    config: Arc<CoreConfig>,
    state: Mutex<State>,
}

struct State {
    file: File,
    /// Where the last whole line ends.
    length: u64,
    fault: Option<Error>,
    past: HashMap<String, (Vec<Record>, Option<Done>)>,
    asked: HashMap<String, u64>,
    /// The key of the `once` that the script is in. Work in there is counted apart, since a later run skips it.
    scope: String,
    /// By key. A request's cost is written with its reply, so that a kill keeps both or neither.
    unwritten: HashMap<String, Vec<Value>>,
    /// How many runs were given again, and how many were done or continued.
    runs: (u64, u64),
}

/// One piece of work, with what the journal knows of it.
pub struct Entry {
    pub journal: Arc<Journal>,
    pub key: String,
    /// Changes whenever the work is done anew. What builds on the work has this in its own key.
    pub mark: String,
    pub records: Vec<Record>,
    pub done: Option<Done>,
}

impl Journal {
    /// Opens or begins the file, for this process alone.
    pub fn open(path: &Path, refresh: bool, config: Arc<CoreConfig>) -> Result<Arc<Self>> {
        let refuse = |cause: &str, help: &str| Error::config(cause).in_file(path).help(help);
        let unusable = |error| refuse(&format!("cannot keep a journal here: {error}"), "choose another --journal");
        if path.metadata().is_ok_and(|about| !about.is_file()) {
            return Err(refuse("a journal must be a regular file", "choose another --journal"));
        }
        std::fs::create_dir_all(path.parent().unwrap_or(path)).map_err(unusable)?;
        let mut file =
            OpenOptions::new().read(true).append(true).create(true).mode(0o600).open(path).map_err(unusable)?;
        if let Err(TryLockError::WouldBlock) = file.try_lock() {
            return Err(refuse(
                "another rhagent is writing to this journal",
                "wait for it, or choose another --journal",
            ));
        }
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).map_err(unusable)?;
        // What follows the last line end was being written when the process died.
        let whole = &bytes[..memchr::memrchr(b'\n', &bytes).map_or(0, |end| end + 1)];
        let text = crate::types::text::decode(whole);
        let mut lines = text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty());
        let is_new = whole.is_empty() && bytes.iter().zip(b"{\"journal\":").all(|(a, b)| a == b);
        let header = match lines.next().and_then(|(line, _)| serde_json::from_str::<Header>(line).ok()) {
            Some(header) if header.version > VERSION => {
                return Err(refuse("a newer rhagent wrote this journal", "upgrade rhagent"));
            }
            Some(header) => header,
            None if is_new => Header { journal: random_id(), version: VERSION },
            None => return Err(refuse("this file is not a journal", "choose another --journal")),
        };
        let mut past = HashMap::<String, (Vec<Record>, Option<Done>)>::new();
        let mut last_done = 0;
        for (line, number) in lines {
            let damaged = |error| {
                refuse(&format!("this line is damaged: {error}"), "delete it and those below it").at_line(number)
            };
            let line: Line<Record> = serde_json::from_str(line).map_err(damaged)?;
            let (records, done) = past.entry(line.key).or_default();
            if line.restart {
                (*records, *done) = Default::default();
            }
            records.extend(line.records);
            if let Some(new) = line.done {
                (*done, last_done) = (Some(Done { line: number, ..new }), number);
            }
        }
        file.set_len(whole.len() as u64).map_err(unusable)?;
        let state = State {
            file,
            length: whole.len() as u64,
            fault: None,
            past,
            asked: HashMap::new(),
            scope: String::new(),
            unwritten: HashMap::new(),
            runs: (0, 0),
        };
        let (id, path) = (sha256(&header.journal)[..12].to_owned(), path.canonicalize()?);
        let journal = Self { id, path, refresh, reused: Budget::default(), last_done, config, state: state.into() };
        if is_new {
            journal.append(&header);
        }
        journal.check().map(|()| Arc::new(journal))
    }

    /// Takes up the next piece of work that asks this.
    pub fn entry(self: &Arc<Self>, mut asked: Value) -> Result<Entry> {
        self.check()?;
        asked.sort_all_objects();
        let mut state = self.state.lock();
        let asked = sha256(format!("{}{asked}", state.scope))[..24].to_owned();
        let key = format!("{asked}-{}", state.asked.entry(asked.clone()).and_modify(|count| *count += 1).or_default());
        let (records, done) = state.past.remove(&key).unwrap_or_default();
        let mark = done.as_ref().map_or_else(random_id, |done| done.mark.clone());
        Ok(Entry { journal: self.clone(), key, mark, records, done })
    }

    pub fn scope(&self) -> String {
        self.state.lock().scope.clone()
    }

    /// Fails once a line could not be written, since work from then on would be paid for twice.
    pub fn check(&self) -> Result<()> {
        self.state.lock().fault.clone().map_or(Ok(()), Err)
    }

    /// How many runs were given again, and how many were done or continued.
    pub fn runs(&self) -> (u64, u64) {
        self.state.lock().runs
    }

    pub fn count_run(&self, is_reused: bool) {
        let (reused, paid) = &mut self.state.lock().runs;
        *if is_reused { reused } else { paid } += 1;
    }

    pub fn record(&self, key: &str, record: &Record) {
        match record {
            Record::Changes(_) | Record::Subagent { .. } | Record::Decision { .. } => {}
            Record::Spent { .. } => self.state.lock().unwritten.entry(key.into()).or_default().push(json!(record)),
            _ => self.write(key, Some(json!(record)), None),
        }
    }

    fn write(&self, key: &str, record: Option<Value>, done: Option<Done>) {
        let mut records = self.state.lock().unwritten.remove(key).unwrap_or_default();
        records.extend(record);
        self.append(&Line { key: key.into(), restart: false, records, done });
    }

    /// Makes the work under `key` begin anew next time.
    pub fn forget(&self, key: &str) {
        self.append(&Line::<Value> { key: key.into(), restart: true, ..Line::default() });
    }

    fn append(&self, line: &impl Serialize) {
        let line = serde_json::to_string(line).unwrap_or_default() + "\n";
        let (line, state) = (self.config.keys.mask(&line), &mut *self.state.lock());
        if state.fault.is_some() {
            return;
        }
        match state.file.write_all(line.as_bytes()) {
            Ok(()) => state.length += line.len() as u64,
            Err(error) => {
                let _ = state.file.set_len(state.length);
                let fault = Error::failed(format!("cannot write the journal: {error}")).in_file(&self.path);
                state.fault = Some(fault.help("make room, and run the same command again"));
            }
        }
    }
}

impl Entry {
    /// Drops what is known of it, so that it is done from its start.
    pub fn restart(&mut self) {
        if self.done.is_some() || !self.records.is_empty() {
            self.journal.forget(&self.key);
            (self.records, self.done, self.mark) = (Vec::new(), None, random_id());
        }
    }

    /// Does `work` as a part of this entry.
    pub fn enclose<T>(&self, work: impl FnOnce() -> T) -> T {
        let outer = std::mem::replace(&mut self.journal.state.lock().scope, self.key.clone());
        let value = work();
        self.journal.state.lock().scope = outer;
        value
    }

    pub fn finish(&self, value: Value, changes: Vec<Change>) {
        self.journal.write(&self.key, None, Some(Done { mark: self.mark.clone(), value, changes, line: 0 }));
    }
}
