//! Merges a copy's changes into files that may have changed too: all of them, or none.

use std::collections::HashMap;
use std::io;
use std::path::PathBuf;

use rhagent_core::{Error, Result, Rewound};

use crate::change::{Change, Version, names};
use crate::copy::WorkingCopy;
use crate::exclusive::Exclusive;
use crate::store::Store;
use crate::write::Writer;

pub struct Merge<'a> {
    store: &'a Store,
    pub planned: Vec<Change>,
    /// The copy's files that are too large for the store.
    originals: HashMap<PathBuf, PathBuf>,
}

impl<'a> Merge<'a> {
    /// Works out what `changes` come to, given what is at their paths now. It fails on a conflict.
    pub fn plan(copy: &'a WorkingCopy, changes: Vec<Change>) -> Result<Self> {
        let (store, mut planned, mut originals, mut conflicts) = (&copy.store, Vec::new(), HashMap::new(), Vec::new());
        for Change { path, before: base, after: ours, .. } in changes {
            let theirs = store.look_for(&path, true, &base)?;
            let after = if theirs == base {
                originals.extend(ours.as_ref().filter(|it| it.is_left_out()).map(|_| (path.clone(), copy.real(&path))));
                ours
            } else if theirs == ours {
                continue;
            } else if let Some(merged) = merge_file(store, [&base, &ours, &theirs]) {
                Some(merged?)
            } else {
                conflicts.push(path);
                continue;
            };
            planned.extend(Change::between(path, theirs, after));
        }
        if conflicts.is_empty() {
            Ok(Self { store, planned, originals })
        } else {
            Err(refusal(store, "conflict in", &conflicts))
        }
    }

    /// Gives the files that it changed. If one cannot be written, the others are put back.
    pub fn write(self, alone: &Exclusive) -> Result<Vec<PathBuf>> {
        let (store, mut done) = (self.store, Rewound::default());
        alone.write(&Writer { originals: self.originals, ..Writer::new(store, false) }, self.planned, &mut done, true);
        if done.clashes.is_empty() && done.left_out.is_empty() {
            Ok(done.files)
        } else if !done.changes.is_empty() {
            let [failed, stuck] = [&done.left_out, &done.files].map(|paths| names(paths, &store.root));
            let cause = format!("cannot write {failed}, and cannot put back {stuck}");
            Err(Error::failed(cause).help("make room; the next apply or rewind first puts them back"))
        } else if done.clashes.is_empty() {
            Err(refusal(store, "cannot write", &done.left_out))
        } else {
            Err(refusal(store, "conflict in", &done.clashes))
        }
    }
}

/// It is `None` on a conflict.
fn merge_file(store: &Store, versions: [&Option<Version>; 3]) -> Option<io::Result<Version>> {
    let [base, ours, theirs] = versions.map(|it| it.as_ref().filter(|it| !it.is_link()));
    let (base, ours, theirs) = (base?, ours?, theirs?);
    let mode = if ours.mode == base.mode { theirs.mode } else { ours.mode };
    let [base, ours, theirs] = [base, ours, theirs].map(|version| store.contents(version).ok());
    Some(store.version_of(&merge_lines(&base?, &ours?, &theirs?)?, mode, true))
}

fn refusal(store: &Store, cause: &str, paths: &[PathBuf]) -> Error {
    let all: Vec<_> = paths.chunks(1).map(|path| names(path, &store.root)).collect();
    Error::failed(format!("nothing was applied: {cause} {}", all.join(", ")))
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
