//! The journal of `script run --journal`. A line may gain fields, but must keep its meaning.
//!
//! What a script has seen of failures and of timing is held back until later work rests on it. Until then, a run that
//! failed goes on next time. After that, a replay takes the path that was taken.

mod lines;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use rhagent_core::text::sha256;
use rhagent_core::{Budget, Change, CoreConfig, Done, Error, Journal, JournalEntry, Message, Record, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use lines::Lines;

#[derive(Default, Serialize, Deserialize)]
#[serde(bound(deserialize = "R: Deserialize<'de>"))]
struct Line<R = Value> {
    key: String,
    /// What came before under this key no longer counts.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    restart: bool,
    /// Its failure no longer counts, and it goes on.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    retry: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    records: Vec<R>,
    #[serde(skip_serializing_if = "Option::is_none")]
    done: Option<Done>,
}

/// The key of the question whether a run has ended, how often that was asked, and what was told.
type Poll = (String, u64, Option<(u64, bool)>);

/// What is done with finished work.
#[derive(Clone, Copy)]
pub struct Redo {
    /// A run that only read is repeated if its reads now differ.
    pub stale: bool,
    /// A failure is tried again, even if later work rests on it.
    pub failed: bool,
}

/// How many runs were given again, how many of those had failed, and how many were done or continued.
#[derive(Default, Clone, Copy)]
pub struct Counts {
    pub reused: u64,
    pub failed: u64,
    pub paid: u64,
}

pub struct JournalFile {
    pub(crate) id: String,
    pub(crate) path: PathBuf,
    /// The line of the work that finished last.
    pub(crate) last_done: usize,
    /// What the runs that were given again had cost.
    pub reused: Budget,
    redo: Redo,
    config: Arc<CoreConfig>,
    state: Mutex<State>,
}

struct State {
    lines: Lines,
    work: HashMap<String, Work>,
    asked: HashMap<String, u64>,
    scope: String,
    /// What the script has seen and nothing rests on yet, by key, each with when it was first seen.
    seen: HashMap<String, (u64, Done)>,
    sightings: u64,
    /// By a run's key.
    polls: HashMap<String, Poll>,
    counts: Counts,
}

#[derive(Default)]
struct Work {
    records: Vec<Record>,
    done: Option<Done>,
    /// How often it was begun anew or tried again.
    attempt: u32,
    mark: String,
    /// Its outcome is in the file.
    is_final: bool,
    /// How much the script had seen when it asked for this.
    follows: u64,
    /// A request's cost is written with its reply, so that a kill keeps both or neither.
    unwritten: Vec<Value>,
}

impl JournalFile {
    /// Opens or begins the file, for this process alone.
    pub fn open(path: &Path, redo: Redo, config: Arc<CoreConfig>) -> Result<Arc<Self>> {
        let (mut work, mut last_done, mut is_foreign) = (HashMap::<String, Work>::new(), 0, false);
        let (lines, header) = Lines::open(path, &config.root, |line: Line<Record>, number| {
            let work = work.entry(line.key).or_default();
            if line.restart || line.retry {
                (work.done, work.attempt) = (None, work.attempt + 1);
                work.records.retain(|_| line.retry);
            }
            work.records.extend(line.records);
            // A run that was called off may have finished all the same.
            if let Some(done) = line.done.filter(|it| !it.failed || work.done.is_none()) {
                is_foreign |= done.changed.iter().any(|change| !change.path.starts_with(&config.root));
                (work.done, last_done) = (Some(Done { line: number, ..done }), number);
            }
        })?;
        let other = header.project.or(is_foreign.then(|| "another project".into()));
        if let Some(other) = other.filter(|project| *project != config.root.to_string_lossy()) {
            let refusal = Error::config(format!("this journal records work in {other}")).in_file(path);
            return Err(refusal.help("run the script there, or choose another --journal"));
        }
        rhagent_workspace::leave_out(path);
        let (asked, scope, seen, sightings, polls, counts) = Default::default();
        let state = State { lines, work, asked, scope, seen, sightings, polls, counts }.into();
        let (id, path) = (sha256(&header.journal)[..12].to_owned(), path.canonicalize()?);
        let journal = Self { id, path, last_done, reused: Budget::default(), redo, config, state };
        journal.check().map(|()| Arc::new(journal))
    }

    pub fn counts(&self) -> Counts {
        self.state.lock().counts
    }

    pub(crate) fn scope(&self) -> String {
        self.state.lock().scope.clone()
    }

    fn append(&self, state: &mut State, line: Line) {
        state.lines.append(&self.config.keys.mask(&serde_json::to_string(&line).unwrap_or_default()));
    }

    fn write(&self, state: &mut State, key: &str, record: Option<Value>, done: Option<Done>) {
        let work = state.work.entry(key.into()).or_default();
        let records = std::mem::take(&mut work.unwritten).into_iter().chain(record).collect();
        let done = done.map(|done| Done { mark: work.mark.clone(), ..done });
        work.is_final |= done.is_some();
        self.append(state, Line { key: key.into(), records, done, ..Line::default() });
    }
}

impl State {
    fn see(&mut self, key: &str, done: Done) {
        self.sightings += 1;
        self.seen.entry(key.into()).or_insert((self.sightings, Done::default())).1 = done;
    }
}

fn mark(key: &str, attempt: u32) -> String {
    sha256(format!("{key} {attempt}"))[..12].to_owned()
}

impl Journal for JournalFile {
    fn entry(self: Arc<Self>, mut asked: Value) -> Result<JournalEntry> {
        self.check()?;
        asked.sort_all_objects();
        let state = &mut *self.state.lock();
        let asked = sha256(format!("{}{asked}", state.scope))[..24].to_owned();
        let key = format!("{asked}-{}", state.asked.entry(asked.clone()).and_modify(|count| *count += 1).or_default());
        let work = state.work.entry(key.clone()).or_default();
        let is_retried = work.done.take_if(|done| done.failed && self.redo.failed).is_some();
        work.attempt += u32::from(is_retried);
        work.mark = work.done.as_ref().map_or_else(|| mark(&key, work.attempt), |done| done.mark.clone());
        (work.follows, work.is_final) = (state.sightings, work.done.is_some());
        let (mark, records, done) = (work.mark.clone(), std::mem::take(&mut work.records), work.done.take());
        if is_retried {
            self.append(state, Line { key: key.clone(), retry: true, ..Line::default() });
        }
        Ok(JournalEntry { journal: self.clone(), key, mark, records, done })
    }

    fn check(&self) -> Result<()> {
        self.state.lock().lines.fault.clone().map_or(Ok(()), Err)
    }

    fn refreshes(&self) -> bool {
        self.redo.stale
    }

    fn count_run(&self, done: Option<&Done>) -> &Budget {
        let counts = &mut self.state.lock().counts;
        *if done.is_some() { &mut counts.reused } else { &mut counts.paid } += 1;
        counts.failed += u64::from(done.is_some_and(|done| done.failed && done.value["status"] != "interrupted"));
        &self.reused
    }

    fn record(&self, key: &str, record: &Record) {
        if let Record::Message(Message::Assistant(_)) = record {
            self.commit(key);
        }
        let state = &mut *self.state.lock();
        match record {
            Record::Changes(_) | Record::Subagent { .. } | Record::Decision { .. } => {}
            Record::Spent { .. } => state.work.entry(key.into()).or_default().unwritten.push(json!(record)),
            _ => self.write(state, key, Some(json!(record)), None),
        }
    }

    fn commit(&self, key: &str) {
        let state = &mut *self.state.lock();
        let follows = state.work.get(key).map_or(0, |work| work.follows);
        let due: Vec<_> = state.seen.extract_if(|_, (when, _)| *when <= follows).collect();
        due.into_iter().for_each(|(key, (_, done))| self.write(state, &key, None, Some(done)));
    }

    fn finish(&self, key: &str, value: Value, changed: Vec<Change>) {
        let state = &mut *self.state.lock();
        state.seen.remove(key);
        self.write(state, key, None, Some(Done { value, changed, ..Done::default() }));
    }

    fn saw_failure(&self, key: &str, value: Value) {
        let state = &mut *self.state.lock();
        if !state.work.get(key).is_some_and(|work| work.is_final) {
            state.see(key, Done { value, failed: true, ..Done::default() });
        }
    }

    fn has_ended(self: Arc<Self>, key: &str, has_ended: bool) -> Result<bool> {
        if !self.state.lock().polls.contains_key(key) {
            let entry = self.clone().entry(json!(["the end of", key]))?;
            let told = entry.done.and_then(|done| serde_json::from_value(done.value).ok());
            self.state.lock().polls.insert(key.into(), (entry.key, 0, told));
        }
        let state = &mut *self.state.lock();
        let Some((question, asked, told)) = state.polls.get_mut(key) else { return Ok(has_ended) };
        *asked += 1;
        match *told {
            Some((refusals, _)) if *asked <= refusals => Ok(false),
            Some((_, true)) => Ok(true),
            _ => {
                *told = Some((*asked - u64::from(has_ended), has_ended));
                let (question, value) = (question.clone(), json!(told));
                state.see(&question, Done { value, ..Done::default() });
                Ok(has_ended)
            }
        }
    }

    fn forget(&self, key: &str, is_redone: bool) -> String {
        let state = &mut *self.state.lock();
        self.append(state, Line { key: key.into(), restart: true, ..Line::default() });
        let work = state.work.entry(key.into()).or_default();
        (work.attempt, work.is_final) = (work.attempt + 1, false);
        if is_redone {
            work.mark = mark(key, work.attempt);
        }
        work.mark.clone()
    }

    fn enter(&self, scope: String) -> String {
        std::mem::replace(&mut self.state.lock().scope, scope)
    }
}
