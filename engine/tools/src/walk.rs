//! Walks a folder as git sees it, and keeps account of what the walk leaves out.

use rhagent_config::glob_set;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use ignore::gitignore::Gitignore;
use ignore::{DirEntry, WalkBuilder};
use parking_lot::Mutex;
use rhagent_core::{Error, Output, Result};

/// Past this many, more entries or matches help nobody, and the walk stops.
pub const MAX_FOUND: usize = 100_000;
const IGNORED: &str = "ignored by git (ignored=true adds them)";

/// A walk of `start` that never enters `.git`. Outside a repository, `top` is the highest folder whose rules count.
pub fn walker(start: &Path, top: &Path, with_ignored: bool) -> WalkBuilder {
    // Only when it requires git does the walk stop looking for rules at a repository's top.
    let in_repository = start.ancestors().any(|folder| folder.join(".git").exists());
    let above = start.ancestors().skip(1).take_while(|it| !in_repository && !with_ignored && it.starts_with(top));
    let rules: Vec<Gitignore> = above.map(|folder| Gitignore::new(folder.join(".gitignore")).0).collect();
    let mut walk = WalkBuilder::new(start);
    walk.standard_filters(!with_ignored).hidden(false).require_git(in_repository);
    walk.parents(in_repository && !with_ignored).filter_entry(move |entry| {
        let mut verdicts = rules.iter().map(|rules| rules.matched(entry.path(), is_folder(entry)));
        entry.file_name() != ".git" && !verdicts.find(|it| !it.is_none()).is_some_and(|it| it.is_ignore())
    });
    walk
}

pub fn is_folder(entry: &DirEntry) -> bool {
    entry.file_type().is_some_and(|kind| kind.is_dir())
}

/// A walk below one folder, and the glob that its files must match.
pub struct Scope {
    pub start: PathBuf,
    cwd: PathBuf,
    glob: Option<globset::GlobSet>,
    /// The glob began with `!`.
    excludes: bool,
    with_ignored: bool,
    /// The paths that were passed over, by the reason.
    skipped: Mutex<BTreeMap<String, BTreeSet<String>>>,
}

impl Scope {
    pub fn new(start: &Path, cwd: &Path, glob: Option<&str>, with_ignored: bool) -> Result<Self> {
        let compile = |glob| glob_set([glob], false).map_err(|error| Error::failed(format!("bad `glob`: {error}")));
        let excluded = glob.and_then(|glob| glob.strip_prefix('!'));
        Ok(Self {
            start: start.components().collect(),
            cwd: cwd.to_owned(),
            glob: excluded.or(glob).filter(|glob| !matches!(*glob, "" | "./")).map(compile).transpose()?,
            excludes: excluded.is_some(),
            with_ignored,
            skipped: Mutex::default(),
        })
    }

    pub fn walk(&self) -> WalkBuilder {
        walker(&self.start, &self.cwd, self.with_ignored)
    }

    pub fn has_glob(&self) -> bool {
        self.glob.is_some()
    }

    pub fn matches(&self, path: &Path) -> bool {
        self.glob.as_ref().is_none_or(|glob| {
            let relative = [&self.start, &self.cwd].into_iter().filter_map(|base| path.strip_prefix(base).ok());
            let mut forms = path.file_name().map(Path::new).into_iter().chain(relative).chain([path]);
            forms.any(|form| glob.is_match(form)) != self.excludes
        })
    }

    pub fn shown(&self, path: &Path) -> String {
        let relative = path.strip_prefix(&self.cwd).unwrap_or(path);
        if relative.as_os_str().is_empty() { ".".into() } else { relative.to_string_lossy().into() }
    }

    pub fn skip(&self, path: &Path, reason: impl ToString) {
        let name = self.shown(path) + if path.is_dir() { "/" } else { "" };
        self.skipped.lock().entry(reason.to_string()).or_default().insert(name);
    }

    /// The entry, or else a record of why it could not be read.
    pub fn readable(&self, entry: Result<DirEntry, ignore::Error>) -> Option<DirEntry> {
        fn path_in(error: &ignore::Error) -> Option<&Path> {
            match error {
                ignore::Error::WithPath { path, .. } => Some(path),
                ignore::Error::WithDepth { err, .. } => path_in(err),
                _ => None,
            }
        }
        // An error with no cause in I/O is a bad line of a `.gitignore`, which leaves nothing out.
        let record = |error: &ignore::Error| {
            error.io_error().inspect(|cause| self.skip(path_in(error).unwrap_or(&self.start), cause.kind()));
        };
        entry.inspect_err(record).ok()
    }

    /// Adds a note for each reason that something was left out, with the first few names.
    ///
    /// The walk does not report what git ignores, so that takes a second one, `depth` levels deep.
    pub fn note_skipped(&self, output: &mut Output, depth: Option<usize>) {
        const MAX_NAMED: usize = 4;
        if !self.with_ignored {
            self.find_ignored(depth);
        }
        for (reason, paths) in self.skipped.lock().iter() {
            let mut names: Vec<&str> = paths.iter().map(String::as_str).collect();
            names.sort_by_key(|name| name.trim_end_matches('/').matches('/').count());
            let more = Some(names.len().saturating_sub(MAX_NAMED)).filter(|more| *more > 0);
            names.truncate(MAX_NAMED);
            let more = more.map(|more| format!(" and {more} more")).unwrap_or_default();
            output.note(&format!("skipped, {reason}: {}{more}", names.join(", ")));
        }
    }

    fn find_ignored(&self, depth: Option<usize>) {
        let walked: Vec<DirEntry> = self.walk().max_depth(depth).build().flatten().take(MAX_FOUND).collect();
        if walked.len() == MAX_FOUND {
            return;
        }
        let paths: HashSet<_> = walked.iter().map(|entry| entry.path().as_os_str()).collect();
        let opened = walked.iter().filter(|entry| is_folder(entry) && Some(entry.depth()) != depth);
        for entry in opened.filter_map(|folder| folder.path().read_dir().ok()).flatten().flatten() {
            let path = entry.path();
            if !paths.contains(path.as_os_str()) && !path.ends_with(".git") && (path.is_dir() || self.matches(&path)) {
                self.skip(&path, IGNORED);
            }
        }
    }
}

/// The files that match `glob` and that git does not ignore, in order. Paths are relative if the glob is.
pub fn files_matching(cwd: &Path, glob: &str) -> Result<impl Iterator<Item = String> + Send + use<>> {
    let fixed = &glob[..glob.find(['*', '?', '[', '{']).unwrap_or(glob.len())];
    let (folder, rest) = glob.split_at(fixed.rfind('/').map_or(0, |slash| slash + 1));
    let start = cwd.join(folder);
    // After `./`, a leading `!` is part of a name.
    let scope = start.exists().then(|| Scope::new(&start, cwd, Some(&format!("./{rest}")), false)).transpose()?;
    let depth = (!glob.contains("**")).then(|| rest.matches('/').count() + 1);
    Ok(scope.into_iter().flat_map(move |scope| {
        let paths =
            scope.walk().max_depth(depth).sort_by_file_name(Ord::cmp).build().flatten().map(DirEntry::into_path);
        paths.filter_map(move |path| (scope.matches(&path) && path.is_file()).then(|| scope.shown(&path)))
    }))
}
