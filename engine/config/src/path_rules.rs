//! The paths that `deny_read` or `deny_write` covers.
//!
//! A rule covers all that is in a folder that it matches. Where one could be read in two ways, both count.

use std::path::{Path, PathBuf};

use globset::GlobSet;

use crate::globs::glob_set;
use crate::links::{resolve, trail};
use crate::paths::expand;

const WILDCARDS: [char; 4] = ['*', '?', '[', '{'];

#[derive(Default)]
pub struct PathRules {
    /// For paths from the project's top, and for absolute ones.
    globs: Option<(GlobSet, GlobSet)>,
    /// Each rule's start up to its first wildcard, and whether that is all of it.
    starts: Vec<(String, bool)>,
    root: PathBuf,
    /// Real paths that are covered too, apart from those in `open` and the folders that lead to them.
    closed: Vec<PathBuf>,
    open: Vec<PathBuf>,
}

impl PathRules {
    pub fn new(rules: &[String], root: &Path) -> Result<Self, globset::Error> {
        let (mut inside, mut absolute, mut starts) = (Vec::new(), Vec::new(), Vec::new());
        for written in rules.iter().map(|rule| without_tool(rule.trim())).filter(|rule| !rule.is_empty()) {
            let rule = written.trim_start_matches("./").trim_end_matches("/**").trim_end_matches('/');
            let fixed = &rule[..rule.find(WILDCARDS).map_or(rule.len(), |at| rule[..at].rfind('/').unwrap_or(0))];
            let (is_whole, rest) = (fixed.len() == rule.len(), &rule[fixed.len()..]);
            let is_absolute = fixed.starts_with('/') && Path::new(fixed).iter().take(2).collect::<PathBuf>().exists();
            starts.push((if is_absolute { fixed } else { fixed.trim_start_matches('/') }.to_owned(), is_whole));
            if rule.starts_with(['/', '~']) || rule.starts_with("..") {
                let real = resolve(&expand(fixed, root));
                absolute.push(globset::escape(real.to_string_lossy().trim_end_matches('/')) + rest);
            }
            // As in a .gitignore, a bare name counts at any depth, and a leading slash means the project's top.
            let anywhere = if written.trim_end_matches('/').contains('/') { "" } else { "**/" };
            inside.push(format!("{anywhere}{}", rule.trim_start_matches('/')));
        }
        let globs = if starts.is_empty() { None } else { Some((with_contents(inside)?, with_contents(absolute)?)) };
        Ok(Self { globs, starts, root: root.into(), ..Self::default() })
    }

    /// Also covers `closed`, with what comes to lie in it later, but not `open`.
    pub fn closing(self, closed: &[PathBuf], open: &[PathBuf]) -> Self {
        let real = |paths: &[PathBuf]| paths.iter().map(|path| resolve(path)).collect();
        Self { closed: real(closed), open: real(open), ..self }
    }

    fn closes(&self, path: &Path) -> bool {
        self.closed.iter().any(|closed| path.starts_with(closed))
            && !self.open.iter().any(|open| path.starts_with(open) || open.starts_with(path))
    }

    /// What is closed now, for a sandbox that goes by a list.
    pub fn closed_now(&self) -> impl Iterator<Item = PathBuf> {
        let around_open = self.open.iter().flat_map(|open| open.ancestors().skip(1));
        let around_open = around_open.filter(|folder| self.closed.iter().any(|closed| folder.starts_with(closed)));
        // A link may lead to something that is not closed.
        let entries = around_open.flat_map(std::fs::read_dir).flatten().flatten();
        let all = self.closed.iter().cloned().chain(entries.map(|entry| entry.path()));
        all.filter(|path| self.closes(path) && path.exists() && !path.is_symlink())
    }

    pub fn is_empty(&self) -> bool {
        self.globs.is_none() && self.closed.is_empty()
    }

    /// Whether a rule matches an absolute path as it is written. `root` is the project's top, or that of a copy of it.
    pub fn matches(&self, path: &Path, root: &Path) -> bool {
        self.closes(path)
            || self.globs.as_ref().is_some_and(|(inside, absolute)| {
                let relative = path.strip_prefix(root).or_else(|_| path.strip_prefix(&self.root));
                absolute.is_match(path) || relative.is_ok_and(|it| it != Path::new("") && inside.is_match(it))
            })
    }

    /// Like [`matches`](Self::matches), by whichever links the path or a rule leads there.
    pub fn covers(&self, path: &Path, root: &Path) -> bool {
        !self.is_empty()
            && (trail(path).iter().any(|step| self.matches(step, root)) || {
                let real = resolve(path);
                self.named(root).any(|named| real.starts_with(resolve(&named)))
            })
    }

    /// The paths that rules name in full. They need not exist.
    pub fn named(&self, root: &Path) -> impl Iterator<Item = PathBuf> {
        self.starts.iter().filter(|(_, is_whole)| *is_whole).map(move |(start, _)| expand(start, root))
    }

    /// The folders below which rules with wildcards can match.
    pub fn searched(&self, root: &Path) -> impl Iterator<Item = PathBuf> {
        self.starts.iter().filter(|(_, is_whole)| !is_whole).map(move |(start, _)| resolve(&expand(start, root)))
    }
}

/// Claude Code writes `Read(./.env)`, and `Read(//etc/hosts)` for an absolute path.
fn without_tool(rule: &str) -> &str {
    let inner = ["Read(", "Edit(", "Write("].iter().find_map(|tool| rule.strip_prefix(tool)?.strip_suffix(')'));
    inner.map_or(rule, |path| path.strip_prefix('/').filter(|rest| rest.starts_with('/')).unwrap_or(path))
}

fn with_contents(globs: Vec<String>) -> Result<GlobSet, globset::Error> {
    glob_set(globs.into_iter().flat_map(|glob| [format!("{glob}/**"), glob]), cfg!(target_os = "macos"))
}
