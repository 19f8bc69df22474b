//! A workflow's memory, from which finished work is given again and not redone.
//!
//! A piece of work is known by what it asks and by how often that has been asked before, so neither the order of
//! finishing nor an edit elsewhere in the script disturbs it.

use std::any::Any;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::budget::Budget;
use super::transcript::Record;
use crate::types::{Change, Result};

pub trait Journal: Any + Send + Sync {
    /// Takes up the next piece of work that asks this.
    fn entry(self: Arc<Self>, asked: Value) -> Result<Entry>;

    /// Fails once a line could not be written, since work from then on would be paid for twice.
    fn check(&self) -> Result<()>;

    /// Whether a finished run that only read is kept only if its reads still give the same.
    fn refreshes(&self) -> bool;

    /// Counts a run, and gives what those that were given again had cost.
    fn count_run(&self, done: Option<&Done>) -> &Budget;

    fn record(&self, key: &str, record: &Record);

    /// The work under `key` may have effects from now on, so the failures that led to it become final.
    fn commit(&self, key: &str);

    /// Writes the outcome of the work under `key`, and what it changed in its workspace.
    fn finish(&self, key: &str, value: Value, changed: Vec<Change>);

    /// The script has seen the work under `key` fail. That is written down once later work rests on it.
    fn saw_failure(&self, key: &str, value: Value);

    /// What a script is told when it asks whether the run under `key` has ended, given whether it has.
    fn has_ended(self: Arc<Self>, key: &str, has_ended: bool) -> Result<bool>;

    /// Makes the work under `key` begin anew: now if it `is_redone`, or else next time. Gives its mark.
    fn forget(&self, key: &str, is_redone: bool) -> String;

    /// Sets the key of the `once` that the script is in, and gives the one before. Work in there is counted apart.
    fn enter(&self, scope: String) -> String;
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Done {
    pub mark: String,
    pub value: Value,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub failed: bool,
    /// The paths of its workspace that are not as the lines before had them, each as it differs from the project.
    #[serde(skip_serializing_if = "Vec::is_empty", alias = "changes")]
    pub changed: Vec<Change>,
    /// Its line, which tells what finished first.
    #[serde(skip)]
    pub line: usize,
}

/// One piece of work, with what the journal knows of it.
pub struct Entry {
    pub journal: Arc<dyn Journal>,
    pub key: String,
    /// Changes whenever the work is done anew. What builds on the work has this in its own key.
    pub mark: String,
    pub records: Vec<Record>,
    pub done: Option<Done>,
}

impl Entry {
    /// Drops what is known of it, so that it is done from its start.
    pub fn restart(&mut self) {
        if self.done.is_some() || !self.records.is_empty() {
            (self.records, self.done, self.mark) = (Vec::new(), None, self.journal.forget(&self.key, true));
        }
    }

    /// Records it as done, in the light of all that the script had seen.
    pub fn finish(&self, value: Value, changed: Vec<Change>) {
        self.journal.commit(&self.key);
        self.journal.finish(&self.key, value, changed);
    }
}
