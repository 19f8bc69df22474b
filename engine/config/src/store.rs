//! Small values that tools and scripts keep between runs, one JSON file for each owner.

use std::path::{Path, PathBuf};

use rhagent_core::text::{sha256, wire_safe};
use rhagent_core::{Arguments, Error, Result, Values};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Paths;
use crate::disk::{self, Access};

#[derive(Default, Serialize, Deserialize)]
struct Stored {
    version: u32,
    values: Arguments,
}

#[derive(Debug, Clone)]
pub struct Store {
    file: PathBuf,
}

impl Store {
    /// The store of `owner`, such as `tools/git.rhai`. It follows the name, so a moved home keeps its state.
    pub fn new(paths: &Paths, owner: &str) -> Self {
        let name = format!("{:.60}-{:.8}.json", wire_safe(owner), sha256(owner));
        Self { file: paths.state.join("state").join(name) }
    }

    pub fn values(&self) -> Result<Arguments> {
        Ok(parse_versioned::<Stored>(&self.file, std::fs::read_to_string(&self.file).ok())?.values)
    }

    /// Sets `key`, or with `None` removes it.
    pub fn set(&self, key: &str, value: Option<Value>) -> Result<()> {
        Values::set(self, "", key, value, &|_| true).map(drop)
    }
}

/// A store has one owner already, so that argument goes unused.
impl Values for Store {
    fn all(&self, _: &str) -> Result<Arguments> {
        self.values()
    }

    fn set(&self, _: &str, key: &str, value: Option<Value>, only_if: &dyn Fn(Option<&Value>) -> bool) -> Result<bool> {
        let mut is_set = false;
        disk::update(&self.file, Access::Private, |old| {
            let mut values = parse_versioned::<Stored>(&self.file, old)?.values;
            is_set = only_if(values.get(key));
            match value {
                _ if !is_set => None,
                Some(value) => values.insert(key.to_owned(), value),
                None => values.shift_remove(key),
            };
            Ok(serde_json::json!(Stored { version: 1, values }).to_string())
        })?;
        Ok(is_set)
    }
}

/// Reads a stored JSON file of format version 1. One that is damaged or newer is an error, so it is never overwritten.
pub fn parse_versioned<T: DeserializeOwned + Default>(file: &Path, text: Option<String>) -> Result<T> {
    let Some(text) = text else { return Ok(T::default()) };
    let damaged = |error: serde_json::Error| {
        Error::config(format!("this file is damaged: {error}"))
            .in_file(file)
            .help("fix it, or delete it to start afresh")
    };
    let value: Value = serde_json::from_str(&text).map_err(damaged)?;
    if value["version"].as_u64().is_some_and(|version| version > 1) {
        return Err(Error::config("a newer rhagent wrote this file").in_file(file).help("upgrade rhagent"));
    }
    serde_json::from_value(value).map_err(damaged)
}
