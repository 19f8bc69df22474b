//! Merges a copy's changes into files that may have changed too: all of them, or none.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::change::{Change, Version};
use super::copy::WorkingCopy;
use super::index::Stamp;
use super::restore::{Restored, revert, write_all};
use crate::types::text::sha256;
use crate::types::{Error, Result};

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
        for Change { path, before: base, after: ours } in changes {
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
        self.bytes.insert(path.into(), crate::config::disk::read_bytes(&file, 2 << 30)?);
        Ok(Version { mode, sha256: None })
    }

    fn merge_file(&mut self, path: &Path, versions: [&Option<Version>; 3]) -> Option<Version> {
        let [base, ours, theirs] = versions.map(|it| it.as_ref().filter(|it| !it.is_link() && it.sha256.is_some()));
        let (base, ours, theirs) = (base?, ours?, theirs?);
        let mode = if ours.mode == base.mode { theirs.mode } else { ours.mode };
        let [base, ours, theirs] = [base, ours, theirs].map(|version| self.copy.store.contents(version).ok());
        let (base, ours, theirs) = (base?, ours?, theirs?);
        let merged = if base == theirs || ours == theirs {
            ours
        } else if base == ours {
            theirs
        } else if [&base, &ours, &theirs].iter().any(|bytes| bytes.contains(&0)) {
            return None;
        } else {
            let (merge, mut merged) = (similar::TextMerge::from_lines(&*base, &*ours, &*theirs), Vec::new());
            (!merge.is_conflicted() && merge.to_writer(&mut merged).is_ok()).then_some(merged)?
        };
        let version = Version { mode, sha256: Some(sha256(&merged)) };
        self.bytes.insert(path.into(), merged);
        Some(version)
    }

    /// Gives the files that it changed. If one cannot be written, the others are put back.
    pub fn write(self) -> Result<Vec<PathBuf>> {
        let (store, mut done) = (&self.copy.store, Restored::default());
        let contents =
            |path: &Path, version: &Version| self.bytes.get(path).cloned().map_or_else(|| store.contents(version), Ok);
        write_all(store, self.planned.clone(), &contents, &mut done);
        if done.clashes.is_empty() && done.left_out.is_empty() {
            return Ok(done.files());
        }
        revert(store, &done.changes);
        Err(if done.clashes.is_empty() {
            self.refusal("cannot write", &done.left_out)
        } else {
            self.refusal("conflict in", &done.clashes)
        })
    }

    /// Keeps any other process from merging into this project until the result is dropped.
    pub fn lock(copy: &WorkingCopy) -> io::Result<fs::File> {
        let file = copy.store.index_file().with_file_name("merging");
        crate::config::disk::create_private_dir(file.parent().unwrap_or(&file))?;
        let lock = fs::File::create(file)?;
        lock.lock().map(|()| lock)
    }

    fn refusal(&self, cause: &str, paths: &[PathBuf]) -> Error {
        let name = |path: &PathBuf| path.strip_prefix(&self.copy.store.root).unwrap_or(path).display().to_string();
        Error::failed(format!("nothing was applied: {cause} {}", paths.iter().map(name).collect::<Vec<_>>().join(", ")))
    }
}
