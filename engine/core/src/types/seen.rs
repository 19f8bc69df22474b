//! Remembers each file as a model last saw it, so that the model cannot write over someone else's change.
//!
//! Scripts and programs are not held to this: they change files by many routes, on purpose.

use std::collections::{BTreeMap, HashMap};
use std::hash::{DefaultHasher, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::ToolContext;

/// A larger file is known by its size and time, since a page of it is read without the rest.
pub const LARGEST_HASHED: u64 = 4 << 20;

/// Equal for equal contents, so that a file which was only touched does not count as changed.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Version {
    Hash(u64),
    Stamp(Option<(u64, i64, i64)>),
}

impl Version {
    /// `bytes` are all that `file` holds now.
    pub fn of(file: &Path, bytes: &[u8]) -> Self {
        if bytes.len() as u64 > LARGEST_HASHED {
            return Self::stamp(file);
        }
        // Another build may hash differently, which after a resume costs one more read.
        let mut hasher = DefaultHasher::new();
        hasher.write(bytes);
        Self::Hash(hasher.finish())
    }

    pub fn stamp(file: &Path) -> Self {
        Self::Stamp(file.metadata().ok().map(|it| (it.len(), it.mtime(), it.mtime_nsec())))
    }
}

/// The versions of files, by path with links resolved. It is kept in a conversation's memory.
#[derive(Default)]
pub struct Seen {
    all: Mutex<HashMap<PathBuf, Version>>,
    unsaved: Mutex<SeenFiles>,
}

/// Some of those versions, as a conversation stores them.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct SeenFiles(BTreeMap<String, Version>);

impl Seen {
    /// What has been seen since this was last called, if anything.
    pub fn take_unsaved(&self) -> Option<SeenFiles> {
        Some(std::mem::take(&mut *self.unsaved.lock())).filter(|files| !files.0.is_empty())
    }

    /// Takes back what was stored, oldest first.
    pub fn restore(&self, files: &SeenFiles) {
        self.all.lock().extend(files.0.iter().map(|(path, version)| (path.into(), *version)));
    }

    fn insert(&self, file: &Path, version: Version) {
        self.all.lock().insert(file.into(), version);
        self.unsaved.lock().0.insert(file.to_string_lossy().into(), version);
    }
}

pub fn remember(context: &ToolContext, file: &Path, version: Version) {
    if context.by_model {
        context.caller.memory().get::<Seen>().insert(file, version);
    }
}

/// Whether a file is not as the model saw it. One that it has never seen is remembered as it is now.
pub fn has_changed(context: &ToolContext, file: &Path, now: Version) -> bool {
    context.by_model && *context.caller.memory().get::<Seen>().all.lock().entry(file.into()).or_insert(now) != now
}
