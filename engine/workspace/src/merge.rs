//! Merges a copy's changes into files that may have changed too: all of them, or none.

use std::collections::HashMap;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rhagent_core::text::sha256;
use rhagent_core::{Error, Result};

use crate::change::{Change, Version};
use crate::copy::WorkingCopy;
use crate::exclusive::Exclusive;
use crate::index::Stamp;
use crate::restore::Restored;

pub struct Merge<'a> {
    copy: &'a WorkingCopy,
    pub planned: Vec<Change>,
    /// The contents that are in no store.
    bytes: HashMap<PathBuf, Vec<u8>>,
}

impl<'a> Merge<'a> {
    /// Works out what `changes` come to, given what is at their paths now. It fails on a conflict.
    pub fn plan(copy: &'a WorkingCopy, changes: Vec<Change>) -> Result<Self> {
        let (mut merge, mut conflicts) = (Self { copy, planned: Vec::new(), bytes: HashMap::new() }, Vec::new());
        for Change { path, before: base, after: ours, .. } in changes {
            let theirs = copy.store.look(&path, true)?;
            let is_untouched = || {
                let now = path.symlink_metadata().ok().map(|about| Stamp::of(&about));
                copy.base.get(&path).is_some_and(|entry| Some(entry.stamp) == now)
            };
            let is_known = |version: &Option<Version>| !version.as_ref().is_some_and(Version::is_left_out);
            let after = if theirs == base && (is_known(&base) || is_untouched()) {
                if is_known(&ours) { ours } else { Some(merge.read_whole(&path)?) }
            } else if theirs == ours && is_known(&ours) {
                continue;
            } else if let Some(merged) = merge.merge_file(&path, [&base, &ours, &theirs]) {
                Some(merged)
            } else {
                conflicts.push(path);
                continue;
            };
            merge.planned.extend(Change::between(path, theirs, after));
        }
        if conflicts.is_empty() { Ok(merge) } else { Err(merge.refusal("conflict in", &conflicts)) }
    }

    /// A file that is too large to keep, or holds a key, comes straight from the copy.
    fn read_whole(&mut self, path: &Path) -> io::Result<Version> {
        let file = self.copy.real(path);
        let mode = file.symlink_metadata()?.mode();
        self.bytes.insert(path.into(), rhagent_config::disk::read_bytes(&file, 2 << 30)?);
        Ok(Version { mode, sha256: None })
    }

    fn merge_file(&mut self, path: &Path, versions: [&Option<Version>; 3]) -> Option<Version> {
        let [base, ours, theirs] = versions.map(|it| it.as_ref().filter(|it| !it.is_link() && it.sha256.is_some()));
        let (base, ours, theirs) = (base?, ours?, theirs?);
        let mode = if ours.mode == base.mode { theirs.mode } else { ours.mode };
        let [base, ours, theirs] = [base, ours, theirs].map(|version| self.copy.store.contents(version).ok());
        let (base, ours, theirs) = (base?, ours?, theirs?);
        let merged = merge_lines(&base, &ours, &theirs)?;
        let version = Version { mode, sha256: Some(sha256(&merged)) };
        self.bytes.insert(path.into(), merged);
        Some(version)
    }

    /// Gives the files that it changed. If one cannot be written, the others are put back.
    pub fn write(self, alone: &Exclusive) -> Result<Vec<PathBuf>> {
        let (store, mut done) = (&self.copy.store, Restored::default());
        let contents =
            |path: &Path, version: &Version| self.bytes.get(path).cloned().map_or_else(|| store.contents(version), Ok);
        alone.write(self.planned.clone(), &contents, &mut done, true);
        if !done.has_faults() {
            return Ok(done.files());
        } else if !done.changes.is_empty() {
            let [failed, stuck] = [&done.left_out, &done.files()].map(|paths| self.names(paths));
            let cause = format!("cannot write {failed}, and cannot put back {stuck}");
            return Err(Error::failed(cause).help("make room; the next apply or rewind first puts them back"));
        }
        Err(if done.clashes.is_empty() {
            self.refusal("cannot write", &done.left_out)
        } else {
            self.refusal("conflict in", &done.clashes)
        })
    }

    fn refusal(&self, cause: &str, paths: &[PathBuf]) -> Error {
        Error::failed(format!("nothing was applied: {cause} {}", self.names(paths)))
    }

    fn names(&self, paths: &[PathBuf]) -> String {
        let name = |path: &PathBuf| path.strip_prefix(&self.copy.store.root).unwrap_or(path).display().to_string();
        paths.iter().map(name).collect::<Vec<_>>().join(", ")
    }
}

/// Both sides' changes to `base`, unless they conflict. A binary file may have changed on one side only.
pub fn merge_lines(base: &[u8], ours: &[u8], theirs: &[u8]) -> Option<Vec<u8>> {
    if base == theirs || ours == theirs {
        Some(ours.into())
    } else if base == ours {
        Some(theirs.into())
    } else if [base, ours, theirs].iter().any(|bytes| bytes.contains(&0)) {
        None
    } else {
        match crate::git::merge_file(base, ours, theirs) {
            // Among many equal lines, this merge can differ from git's.
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                let (merge, mut merged) = (similar::TextMerge::from_lines(base, ours, theirs), Vec::new());
                (!merge.is_conflicted() && merge.to_writer(&mut merged).is_ok()).then_some(merged)
            }
            merged => merged.ok(),
        }
    }
}
