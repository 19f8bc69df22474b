//! The values that extensions keep with a conversation, held as the changes that led to them.
//!
//! So a list that grows in each turn costs its own size once, in memory and in the file.

use std::sync::Arc;

use serde_json::Value;

use super::transcript::Record;
use crate::types::text::plain;
use crate::types::{Arguments, Result, Secrets, ValueMap, Values};

/// A shorter value is recorded whole.
const LONG: usize = 1024;

struct Splice {
    owner: String,
    key: String,
    keeps: (usize, usize),
    text: String,
}

#[derive(Default, Clone)]
pub struct ValueLog {
    splices: Vec<Arc<Splice>>,
    /// Each value as JSON text.
    texts: ValueMap,
}

impl ValueLog {
    pub fn apply(&mut self, owner: &str, key: &str, keeps: (usize, usize), text: String) {
        self.add(Arc::new(Splice { owner: owner.into(), key: key.into(), keeps, text }));
    }

    fn add(&mut self, splice: Arc<Splice>) {
        let Splice { owner, key, keeps: (start, end), text } = &*splice;
        let old = self.text(owner, key);
        let [start, end] =
            [old.get(..*start), old.get(old.len().saturating_sub(*end)..)].map(Option::unwrap_or_default);
        let new = Some([start, text, end].concat()).filter(|new| new != "null");
        let _ = self.texts.set(owner, key, new.map(Value::from), &|_| true);
        self.splices.push(splice);
    }

    /// The number of changes so far, which [`go_back_to`](Self::go_back_to) takes.
    pub fn moment(&self) -> usize {
        self.splices.len()
    }

    pub fn go_back_to(&mut self, moment: usize) {
        std::mem::take(self).splices.into_iter().take(moment).for_each(|splice| self.add(splice));
    }

    fn text(&self, owner: &str, key: &str) -> String {
        self.texts.get(owner, key).ok().flatten().as_ref().map(plain).unwrap_or_default()
    }

    pub fn get(&self, owner: &str, key: &str) -> Option<Value> {
        serde_json::from_str(&self.text(owner, key)).ok()
    }

    pub fn all(&self, owner: &str) -> Result<Arguments> {
        Ok(self.texts.all(owner)?.keys().filter_map(|key| Some((key.clone(), self.get(owner, key)?))).collect())
    }

    /// The shortest record that gives a key this value.
    pub fn record_of(&self, owner: String, key: String, value: Value, starting: bool, keys: &Secrets) -> Record {
        let (old, new) = (self.text(&owner, &key), value.to_string());
        // A mask has another length than its key, so places in the stored text would differ.
        if new.len() < LONG || keys.mask(&old) != old || keys.mask(&new) != new {
            return Record::Value { owner, key, value, starting };
        }
        let start = new.floor_char_boundary(old.bytes().zip(new.bytes()).take_while(|(a, b)| a == b).count());
        let end = old[start..].bytes().rev().zip(new[start..].bytes().rev()).take_while(|(a, b)| a == b).count();
        let until = new.ceil_char_boundary(new.len() - end);
        Record::Splice { owner, key, keeps: (start, new.len() - until), text: new[start..until].into(), starting }
    }
}
