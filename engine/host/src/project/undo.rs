//! Takes back what the file tools wrote, and never overwrites a change that came later.

use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use indexmap::IndexMap;
use rhagent_config::{Keys, disk};
use rhagent_core::text::{decode_piece, differing_lines, sha256};
use rhagent_core::{Error, FileChange, Result};
use serde::{Deserialize, Serialize};

const LARGEST_KEPT: usize = 4 << 20;
/// Below this, a whole copy costs little, and the first release can still read it.
const LARGEST_COPIED: usize = 16 << 10;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Edit {
    pub path: String,
    /// `None` for a file that did not exist.
    before_sha256: Option<String>,
    /// Empty for a file that was removed.
    after_sha256: String,
    /// The old bytes in Base64, less what `unchanged` covers. They are left out if they are too many or hold a key.
    before: Option<String>,
    /// How many bytes at the start and at the end were the same afterwards.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    unchanged: Option<(usize, usize)>,
    /// The mode of a file that was removed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    mode: Option<u32>,
}

impl Edit {
    pub fn new(change: FileChange, keys: &Keys) -> Self {
        let holds_key = |bytes: &[u8]| {
            let text = decode_piece(bytes);
            // UTF-16 has a NUL beside each letter of a key.
            let text = if text.contains('\0') { text.replace('\0', "").into() } else { text };
            matches!(keys.mask(&text), std::borrow::Cow::Owned(_))
        };
        let is_uncopyable = |(old, _): &(&[u8], &[u8])| old.len() > LARGEST_COPIED || holds_key(old);
        let unchanged =
            change.before.zip(change.after).filter(is_uncopyable).map(|(old, new)| differing_lines(old, new));
        let (start, end) = unchanged.unwrap_or_default();
        let replaced = change.before.map(|old| &old[start..old.len() - end]);
        let kept = replaced.filter(|bytes| bytes.len() <= LARGEST_KEPT && !holds_key(bytes));
        Self {
            path: change.path.to_string_lossy().into(),
            before_sha256: change.before.map(sha256),
            after_sha256: change.after.map(sha256).unwrap_or_default(),
            before: kept.map(|bytes| BASE64_STANDARD.encode(bytes)),
            unchanged,
            mode: change.mode.filter(|_| change.after.is_none()),
        }
    }

    /// Whether this edit left the file with the contents that have this hash, or with none.
    fn left(&self, hash: Option<&String>) -> bool {
        hash.map_or("", String::as_str) == self.after_sha256
    }

    /// What the file held before, given what it held afterwards. `None` if it did not exist, or that is not known.
    fn reverse(&self, after: Option<Vec<u8>>) -> Option<Vec<u8>> {
        let replaced = BASE64_STANDARD.decode(self.before.as_ref()?).ok()?;
        let Some((start, end)) = self.unchanged else { return Some(replaced) };
        let after = after?;
        Some([after.get(..start)?, &replaced, &after[after.len().checked_sub(end)?..]].concat())
    }
}

/// Restores every file that `edits` changed, or none. Returns their paths.
pub fn revert(edits: &[Edit]) -> Result<Vec<PathBuf>> {
    let refuse = |edit: &Edit, why: &str| Error::failed(format!("nothing was undone, since {why}")).in_file(&edit.path);
    let changed_since = |edit: &Edit| refuse(edit, "this file has changed since it was edited");
    let mut by_file: IndexMap<&str, Vec<&Edit>> = IndexMap::new();
    for edit in edits {
        let earlier = by_file.entry(&edit.path).or_default();
        if earlier.last().is_some_and(|last| !last.left(edit.before_sha256.as_ref())) {
            return Err(changed_since(edit));
        }
        earlier.push(edit);
    }
    let mut restorations = Vec::new();
    for edits in by_file.into_values() {
        let (first, last) = (edits[0], edits[edits.len() - 1]);
        let path = PathBuf::from(&first.path);
        let now = disk::read_bytes(&path, u32::MAX.into()).ok();
        let hash = now.as_ref().map(sha256);
        if hash == first.before_sha256 {
            continue;
        }
        // A link in the path would lead the write elsewhere.
        let nearest = path.ancestors().find(|it| it.symlink_metadata().is_ok()).unwrap_or(&path);
        let is_blocked = hash.is_none() && nearest == path;
        if !last.left(hash.as_ref()) || is_blocked || nearest.canonicalize()? != nearest {
            return Err(changed_since(first));
        }
        let old = edits.iter().rev().fold(now, |after, edit| edit.reverse(after));
        if old.as_ref().map(sha256) != first.before_sha256 {
            return Err(refuse(first, "the change to this file was too large to keep, or held a key"));
        }
        restorations.push((path, old, last));
    }
    for (path, old, last) in &restorations {
        let restored = match old {
            None => std::fs::remove_file(path),
            Some(old) if last.left(None) => disk::create(path, old, last.mode),
            Some(old) => disk::rewrite(path, old),
        };
        restored.map_err(|error| Error::failed(format!("cannot restore it: {error}")).in_file(path))?;
    }
    Ok(restorations.into_iter().map(|(path, ..)| path).collect())
}
