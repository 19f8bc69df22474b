//! What was made in a workspace and is no part of its changes, since git ignores it.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};

use rhagent_config::rebase;

use crate::aside::Aside;
use crate::copy::{IGNORED, WorkingCopy};
use crate::index::Stamp;
use crate::scan::is_generated;
use crate::store::LARGE;

/// Each by the project's path, and by where its files are.
pub struct Leftovers(Vec<(PathBuf, PathBuf)>);

impl Leftovers {
    /// Caches, and commits in the project's own repositories, do not count.
    pub fn of(copy: &WorkingCopy) -> io::Result<Self> {
        let made = Stamp::at(&copy.folder.join(IGNORED)).unwrap_or_default().changed_ns;
        let copied: HashSet<&PathBuf> = copy.ignored.iter().chain(&copy.too_large).collect();
        let is_new = |(path, real): &(PathBuf, PathBuf)| {
            let [now, original] = [real, path].map(|it| Stamp::at(it).unwrap_or_default());
            real.is_dir()
                || !copied.contains(path)
                || (now.changed_ns >= made && now.modified_ns != original.modified_ns)
        };
        let loose =
            copy.scan()?.ignored.into_iter().chain(copy.too_large.clone()).map(|it| (it.clone(), copy.real(&it)));
        let overlaid = copy.overlays.iter().map(|overlay| (overlay.folder.clone(), overlay.place.join("changes")));
        let is_spare = |(path, real): &(PathBuf, PathBuf)| {
            let is_cache =
                [path, real].iter().any(|it| it.ends_with("__pycache__") || it.join("CACHEDIR.TAG").exists());
            is_cache || (path.ends_with(".git") && path.exists()) || files_in(real).next().is_none()
        };
        let mut all: Vec<_> = loose.filter(is_new).chain(overlaid).filter(|it| !is_spare(it)).collect();
        all.sort();
        Ok(Self(all))
    }

    pub fn paths(&self) -> Vec<PathBuf> {
        self.0.iter().map(|(path, _)| path.clone()).collect()
    }

    /// Copies them out of the workspace, but for generated folders that are large. Gives a sentence on what became of them.
    pub fn keep(&self, copy: &WorkingCopy) -> Option<String> {
        let (store, aside, mut kept, mut dropped) = (&copy.store, Aside::new(&copy.store), Vec::new(), Vec::new());
        for (path, real) in &self.0 {
            let files: Vec<PathBuf> = files_in(real).collect();
            let size: u64 = files.iter().filter_map(|file| Stamp::at(file)).map(|stamp| stamp.size).sum();
            if size > LARGE && (is_generated(store, path) || is_generated(store, real)) {
                dropped.push(path.clone());
                continue;
            }
            for file in files {
                let path = rebase(&file, real, path);
                if aside.copy(&file, "not-applied", &path).is_ok() { &mut kept } else { &mut dropped }.push(path);
            }
        }
        let names = |paths: &[PathBuf]| crate::change::names(paths, &store.root);
        let folder = aside.folder_if_used().unwrap_or_default().join("not-applied");
        let kept = (!kept.is_empty()).then(|| format!("{}, kept for 30 days in {}", names(&kept), folder.display()));
        let dropped = (!dropped.is_empty()).then(|| format!("{}, too large to keep", names(&dropped)));
        let parts: Vec<String> = kept.into_iter().chain(dropped).collect();
        (!parts.is_empty()).then(|| format!("what git ignores was not applied: {}", parts.join("; ")))
    }
}

/// The files and links at or below a path.
fn files_in(path: &Path) -> impl Iterator<Item = PathBuf> {
    let below = (!path.is_symlink()).then(|| ignore::WalkBuilder::new(path).standard_filters(false).build());
    let below = below
        .into_iter()
        .flatten()
        .flatten()
        .filter(|it| it.file_type().is_some_and(|it| it.is_file() || it.is_symlink()));
    below.map(ignore::DirEntry::into_path).chain(path.is_symlink().then(|| path.into()))
}
