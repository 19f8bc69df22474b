//! Compares and groups lists of changes.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub use rhagent_core::{Cause, Change, Version};

const MAX_NAMED: usize = 20;

/// What leads from the files after `earlier` to those after `now`. Both start from the same files.
pub fn since(earlier: &[Change], now: &[Change]) -> Vec<Change> {
    let mut all: BTreeMap<_, _> = earlier.iter().map(|it| (&it.path, (&it.after, &it.before))).collect();
    for change in now {
        all.entry(&change.path).or_insert((&change.before, &None)).1 = &change.after;
    }
    all.into_iter().filter_map(|(path, (from, to))| Change::between(path.clone(), from.clone(), to.clone())).collect()
}

/// Each path's changes, oldest first.
pub(crate) fn by_path(changes: &[Change]) -> BTreeMap<&Path, Vec<&Change>> {
    let mut all = BTreeMap::<_, Vec<_>>::new();
    changes.iter().for_each(|change| all.entry(&*change.path).or_default().push(change));
    all
}

/// Paths from `root`, as a sentence lists them.
pub fn names(paths: &[PathBuf], root: &Path) -> String {
    let name = |path: &PathBuf| path.strip_prefix(root).unwrap_or(path).display().to_string();
    let first = paths.iter().take(MAX_NAMED).map(name).collect::<Vec<_>>().join(", ");
    if paths.len() > MAX_NAMED { format!("{first} and {} more", paths.len() - MAX_NAMED) } else { first }
}

/// The nearest `.git` that a path is or lies in.
pub(crate) fn repository_of(path: &Path) -> Option<&Path> {
    path.ancestors().find(|it| it.ends_with(".git"))
}
