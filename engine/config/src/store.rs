//! Small values that tools and scripts keep between runs, one JSON file for each owner.
//!
//! Once a file is large, changes go to a log beside it, which is folded in when it has outgrown the file.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use rhagent_core::text::{decode, sha256, wire_safe};
use rhagent_core::{Arguments, Error, Result, Values};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::Paths;
use crate::disk::{self, Access};

#[derive(Default, Deserialize)]
struct Stored {
    values: Arguments,
}

/// A smaller file is read and written whole each time.
const LARGE: u64 = 16 << 10;

/// The large stores as this process last read them.
static LOADED: Mutex<BTreeMap<PathBuf, Loaded>> = Mutex::new(BTreeMap::new());

struct Loaded {
    values: Arguments,
    /// The file's size, inode and time.
    stamp: (u64, u64, i64, i64),
    /// How much of the log is in `values`.
    logged: u64,
}

impl Loaded {
    fn apply(&mut self, key: String, value: Option<Value>) {
        match value {
            Some(value) => self.values.insert(key, value),
            None => self.values.shift_remove(&key),
        };
    }
}

#[derive(Debug, Clone)]
pub struct Store {
    file: PathBuf,
}

impl Store {
    /// The store of `owner`, such as `tools/git.rhai`. It follows the name, so a moved home keeps its state.
    pub fn new(paths: &Paths, owner: &str) -> Self {
        let name = format!("{:.60}-{:.8}.json", wire_safe(owner), sha256(owner));
        Self { file: paths.stores.join(name) }
    }

    pub fn values(&self) -> Result<Arguments> {
        self.with(|loaded| Ok(loaded.values.clone()))
    }

    /// Gives `work` the values as they are now, while no other rhagent can change them.
    fn with<T>(&self, work: impl FnOnce(&mut Loaded) -> Result<T>) -> Result<T> {
        // The folder is locked, since the file itself gets replaced.
        let lock = self.file.parent().and_then(|folder| File::open(folder).ok());
        lock.iter().try_for_each(File::lock)?;
        let stamp =
            self.file.metadata().map(|it| (it.len(), it.ino(), it.ctime(), it.ctime_nsec())).unwrap_or_default();
        let known = LOADED.lock().remove(&self.file).filter(|loaded| loaded.stamp == stamp);
        let read = || {
            let bytes = if self.file.exists() { Some(fs::read(&self.file)?) } else { None };
            let Stored { values, .. } = parse_versioned(&self.file, bytes.map(|it| decode(&it).into()))?;
            Ok::<_, Error>(Loaded { values, stamp, logged: 0 })
        };
        let (mut loaded, mut new) = (known.map_or_else(read, Ok)?, Vec::new());
        if let Some(mut log) = File::open(self.log()).ok().filter(|_| stamp.0 > 0) {
            log.seek(SeekFrom::Start(loaded.logged)).and_then(|_| log.read_to_end(&mut new))?;
        }
        for line in new.split_inclusive(|byte| *byte == b'\n').filter(|line| line.ends_with(b"\n")) {
            let damaged =
                |error| Error::config(format!("a line is damaged: {error}")).in_file(self.log()).help("delete it");
            let (key, mut value): (String, Vec<Value>) = serde_json::from_slice(line).map_err(damaged)?;
            loaded.apply(key, value.pop());
            loaded.logged += line.len() as u64;
        }
        let outcome = work(&mut loaded)?;
        LOADED.lock().extend((stamp.0 > LARGE).then(|| (self.file.clone(), loaded)));
        Ok(outcome)
    }

    /// A line of the log is the key, and a list of its value or of none.
    fn write(&self, loaded: &mut Loaded, key: &str, value: Option<Value>) -> io::Result<()> {
        if loaded.stamp.0 > LARGE || loaded.logged > 0 {
            let line = serde_json::json!([key, value.as_slice()]).to_string() + "\n";
            let mut log = File::options().append(true).create(true).mode(0o600).open(self.log())?;
            // A process may have died in the middle of a line.
            log.set_len(loaded.logged).and_then(|()| log.write_all(line.as_bytes()))?;
            loaded.logged += line.len() as u64;
        }
        loaded.apply(key.into(), value);
        if loaded.logged == 0 || loaded.logged > loaded.stamp.0 {
            let whole = serde_json::json!({ "version": 1, "values": loaded.values }).to_string();
            disk::write_atomic(&self.file, whole.as_bytes(), Access::Private)?;
            let _ = fs::remove_file(self.log());
        }
        Ok(())
    }

    fn log(&self) -> PathBuf {
        self.file.with_extension("log")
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

    fn get(&self, _: &str, key: &str) -> Result<Option<Value>> {
        self.with(|loaded| Ok(loaded.values.get(key).cloned()))
    }

    fn set(&self, _: &str, key: &str, value: Option<Value>, only_if: &dyn Fn(Option<&Value>) -> bool) -> Result<bool> {
        let unwritable = |error| Error::failed(format!("cannot write it: {error}")).in_file(&self.file);
        self.file.parent().into_iter().try_for_each(disk::create_private_dir).map_err(unwritable)?;
        self.with(|loaded| match only_if(loaded.values.get(key)) {
            true => self.write(loaded, key, value).map(|()| true).map_err(unwritable),
            false => Ok(false),
        })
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
