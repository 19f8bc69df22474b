//! Compares and groups lists of changes.

use std::collections::BTreeMap;
use std::path::Path;

pub use rhagent_core::{Cause, Change, Version};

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
