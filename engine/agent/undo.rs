//! Takes back what the file tools wrote, and never overwrites a change that came later.

use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::config::Keys;
use crate::config::disk::{self, Access};
use crate::types::text::sha256;
use crate::types::{Error, FileChange, Result};

const LARGEST_KEPT: usize = 4 << 20;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Edit {
    path: String,
    /// `None` for a file that did not exist.
    before_sha256: Option<String>,
    after_sha256: String,
    /// The old bytes in Base64. They are left out if they are too large or hold a key.
    before: Option<String>,
}

impl Edit {
    pub fn new(change: FileChange, keys: &Keys) -> Self {
        let holds_no_key =
            |bytes: &[u8]| matches!(keys.mask(&String::from_utf8_lossy(bytes)), std::borrow::Cow::Borrowed(_));
        let kept = change.before.filter(|bytes| bytes.len() <= LARGEST_KEPT && holds_no_key(bytes));
        Self {
            path: change.path.to_string_lossy().into(),
            before_sha256: change.before.map(sha256),
            after_sha256: sha256(change.after),
            before: kept.map(|bytes| BASE64_STANDARD.encode(bytes)),
        }
    }
}

/// Restores every file that `edits` changed, or none. Returns their paths.
pub fn revert(edits: &[Edit]) -> Result<Vec<PathBuf>> {
    let refuse = |edit: &Edit, why: &str| Error::failed(format!("nothing was undone, since {why}")).in_file(&edit.path);
    let changed_since = |edit: &Edit| refuse(edit, "this file has changed since it was edited");
    let mut spans: IndexMap<&str, (&Edit, &Edit)> = IndexMap::new();
    for edit in edits {
        match spans.get_mut(edit.path.as_str()) {
            Some((_, last)) if edit.before_sha256.as_ref() != Some(&last.after_sha256) => {
                return Err(changed_since(edit));
            }
            Some((_, last)) => *last = edit,
            None => drop(spans.insert(&edit.path, (edit, edit))),
        }
    }
    let mut restorations = Vec::new();
    for (first, last) in spans.into_values() {
        let path = PathBuf::from(&first.path);
        let now = disk::read_bytes(&path, u32::MAX.into()).ok().map(sha256);
        if now == first.before_sha256 {
            continue;
        }
        if now.as_ref() != Some(&last.after_sha256) || path.canonicalize()? != path {
            return Err(changed_since(first));
        }
        let old = first.before.as_ref().and_then(|old| BASE64_STANDARD.decode(old).ok());
        if old.as_ref().map(sha256) != first.before_sha256 {
            return Err(refuse(first, "this file was too large to keep a copy of, or held a key"));
        }
        restorations.push((path, old));
    }
    for (path, old) in &restorations {
        let restored = old
            .as_ref()
            .map_or_else(|| std::fs::remove_file(path), |old| disk::write_atomic(path, old, Access::Unchanged));
        restored.map_err(|error| Error::failed(format!("cannot restore it: {error}")).in_file(path))?;
    }
    Ok(restorations.into_iter().map(|(path, _)| path).collect())
}
