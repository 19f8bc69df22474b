//! Remembers each file as a model last saw it, so that the model cannot write over someone else's change.
//!
//! Scripts and programs are not held to this: they change files by many routes, on purpose.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hasher};
use std::path::{Path, PathBuf};

use parking_lot::Mutex;

use crate::types::ToolContext;

/// A larger file is known by its size and time, since a page of it is read without the rest.
pub const LARGEST_HASHED: u64 = 4 << 20;

/// Equal for equal contents, so that a file which was only touched does not count as changed.
#[derive(Clone, Copy, PartialEq)]
pub enum Version {
    Hash(u64),
    Stamp(Option<(u64, std::time::SystemTime)>),
}

impl Version {
    /// `bytes` are all that `file` holds now.
    pub fn of(file: &Path, bytes: &[u8]) -> Self {
        if bytes.len() as u64 > LARGEST_HASHED {
            return Self::stamp(file);
        }
        let mut hasher = DefaultHasher::new();
        hasher.write(bytes);
        Self::Hash(hasher.finish())
    }

    pub fn stamp(file: &Path) -> Self {
        Self::Stamp(file.metadata().ok().and_then(|it| Some((it.len(), it.modified().ok()?))))
    }
}

/// By each file's path with links resolved.
#[derive(Default)]
struct Seen(Mutex<HashMap<PathBuf, Version>>);

pub fn remember(context: &ToolContext, file: PathBuf, version: Version) {
    if context.by_model {
        context.caller.memory().get::<Seen>().0.lock().insert(file, version);
    }
}

/// Whether a file is not as the model saw it. One that it has never seen is remembered as it is now.
pub fn has_changed(context: &ToolContext, file: &Path, now: Version) -> bool {
    context.by_model && *context.caller.memory().get::<Seen>().0.lock().entry(file.into()).or_insert(now) != now
}
