//! Says which paths git ignores: those that a rule matches, unless git tracks them.

use std::collections::HashMap;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use gix_ignore::Search;
use gix_ignore::glob::pattern::Case;
use parking_lot::Mutex;
use rhagent_config::{disk, git_folders};

use crate::git::tracked_files;

/// Nobody wants these kept. Outside git there may be no rules, and the caches ignore themselves from within.
const ALWAYS_IGNORED: [&str; 6] =
    ["node_modules", "__pycache__", ".venv", ".pytest_cache", ".mypy_cache", ".ruff_cache"];

/// The files that each repository tracks, in order. Git is asked when a rule first matches there.
pub(crate) type Tracked = Mutex<HashMap<PathBuf, Vec<Vec<u8>>>>;

/// The rules that hold in one folder.
#[derive(Clone, Default)]
pub(crate) struct Rules {
    /// Each file of rules with the folder that it speaks of, weakest first.
    files: Vec<Arc<(PathBuf, Search)>>,
    /// The repository's top, by the project's path and by the one at which git finds it.
    repository: Option<Arc<(PathBuf, PathBuf)>>,
    /// The folder itself is ignored, so no rule can bring back what is in it.
    pub is_excluded: bool,
}

impl Rules {
    /// The user's rules, the repository's, and those of the folders between its top and `folder`.
    pub fn above(folder: &Path) -> Self {
        let Some(top) = folder.ancestors().find(|it| it.join(".git").exists()) else { return Self::default() };
        let mut rules = Self::of_repository(top, top);
        let between: Vec<&Path> = folder.ancestors().skip(1).take_while(|it| it.starts_with(top)).collect();
        between.into_iter().rev().for_each(|folder| rules.add(folder, &folder.join(".gitignore")));
        rules
    }

    /// The rules that a repository starts with. Its files are at `real`.
    pub fn of_repository(top: &Path, real: &Path) -> Self {
        let mut rules = Self { repository: Some(Arc::new((top.into(), real.into()))), ..Self::default() };
        let own = git_folders(&top.join(".git")).into_iter().map(|folder| folder.join("info/exclude"));
        ignore::gitignore::gitconfig_excludes_path().into_iter().chain(own).for_each(|file| rules.add(top, &file));
        rules
    }

    /// The rules of a folder in theirs.
    pub fn inside(&self, is_excluded: bool) -> Self {
        Self { is_excluded, ..self.clone() }
    }

    pub fn add(&mut self, folder: &Path, file: &Path) {
        let mut patterns = Search::default();
        if let Ok(bytes) = disk::read_bytes(file, 100 << 20)
            && patterns.add_patterns_buffer(&bytes, file, None, Default::default()).is_ok()
        {
            self.files.push(Arc::new((folder.into(), patterns)));
        }
    }

    /// Whether the rules leave out this entry of their folder, were it not tracked.
    pub fn exclude(&self, path: &Path, is_folder: bool) -> bool {
        let verdict = |file: &Arc<(PathBuf, Search)>| {
            let name = below(&file.0, path).into();
            let found = file.1.pattern_matching_relative_path(name, Some(is_folder), Case::Sensitive)?;
            Some(!found.pattern.is_negative())
        };
        let by_name = || is_folder && ALWAYS_IGNORED.iter().any(|name| path.ends_with(name));
        self.is_excluded || self.files.iter().rev().find_map(verdict).unwrap_or_else(by_name)
    }

    /// Whether git tracks this file, or one in this folder.
    pub fn is_tracked(&self, path: &Path, tracked: &Tracked) -> bool {
        let Some((top, real)) = self.repository.as_deref() else { return false };
        let mut tracked = tracked.lock();
        let (files, name) = (tracked.entry(real.clone()).or_insert_with(|| tracked_files(real)), below(top, path));
        let inside = [name, b"/"].concat();
        let first_inside = files.get(files.partition_point(|file| *file < inside));
        first_inside.is_some_and(|file| file.starts_with(&inside)) || files.binary_search(&name.to_vec()).is_ok()
    }
}

/// `path` from `folder`. `Path::strip_prefix` is too slow to call for every file.
fn below<'a>(folder: &Path, path: &'a Path) -> &'a [u8] {
    let rest = &path.as_os_str().as_bytes()[folder.as_os_str().len()..];
    rest.strip_prefix(b"/").unwrap_or(rest)
}
