//! Shows many changes as one diff.

use std::path::Path;

use crate::change::{Cause, Change, Version, by_path, repository_of};
use crate::store::Store;
use crate::unified::unified;

/// What the changes add up to, as a unified diff with paths from `root`.
pub fn diff(store: &Store, root: &Path, changes: &[Change]) -> String {
    let mut text = String::new();
    for (path, changes) in by_path(changes) {
        if changes[0].cause == Cause::Later || repository_of(path).is_some() {
            continue;
        }
        let [before, after] =
            [&changes[0].before, &changes[changes.len() - 1].after].map(|it| it.as_ref().filter(|it| !it.is_folder()));
        if before == after && after != Some(&Version::LEFT_OUT) {
            continue;
        }
        let name = path.strip_prefix(root).ok().filter(|it| *it != Path::new("")).unwrap_or(path).to_string_lossy();
        let [from, to] = [before, after].map(|version| if version.is_some() { &*name } else { "/dev/null" });
        text += &format!("--- {from}\n+++ {to}\n");
        if let Some((before, after)) = before.zip(after).filter(|(before, after)| before.mode != after.mode) {
            text += &format!("[mode {:o} became {:o}]\n", before.mode, after.mode);
        }
        match [before, after].map(|version| version.map_or(Ok(Vec::new()), |it| store.contents(it))) {
            [Ok(old), Ok(new)] if old != new && (old.contains(&0) || new.contains(&0)) => text += "[a binary file]\n",
            [Ok(old), Ok(new)] => text += unified("", &old, &new).splitn(3, '\n').nth(2).unwrap_or_default(),
            _ => text += "[its contents are too large to show, or were not kept]\n",
        }
    }
    text
}
