//! Finds what agents must not write or read: git's folders, the protected names, and what the config denies.
//!
//! The project is searched before a command starts, since a protected name may lead elsewhere, and since macOS goes
//! by listed paths. On Linux, `Names` also judges each path as it is used, so that new ones are covered.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;
use rhagent_config::{Config, NAMES, disk, git_data, git_folders, rebase, resolve};
use rhagent_core::{Error, Origin, Result};
use rhagent_sandbox::Rules;

use crate::{credentials, git_settings};

/// They hold agents' definitions, settings and keys, or make git run programs.
static PROTECTED_NAMES: LazyLock<Vec<&str>> = LazyLock::new(|| [vec![".git"], NAMES.protected()].concat());
const MAX_FOLDERS: usize = 200_000;

#[derive(Default)]
pub struct Guarded {
    pub protected: Vec<PathBuf>,
    pub hidden: Vec<PathBuf>,
}

/// What one folder holds, for as long as its time of change stays the same.
#[derive(Default)]
struct Listing {
    stamp: (u64, i64, i64),
    folders: Vec<PathBuf>,
    named: Vec<PathBuf>,
    denied: Guarded,
}

#[derive(Default)]
pub struct Finder(Mutex<HashMap<PathBuf, Arc<Listing>>>);

impl Finder {
    /// All that is guarded for a command in the project at `root` that may also write in `others`.
    pub fn find(&self, config: &Config, root: &Path, others: &[PathBuf]) -> Result<Guarded> {
        let (read, write, paths) = (&config.deny_read, &config.deny_write, &config.paths);
        let has_rules = !read.is_empty() || !write.is_empty();
        let mut found = Guarded { protected: write.named(root).collect(), hidden: Vec::new() };
        found.hidden.extend(read.named(root).filter(|path| path.symlink_metadata().is_ok()));
        found.hidden.extend(read.closed_now());
        found.protected.extend(paths.homes.iter().chain([&paths.cache]).cloned());
        // A workspace lies in the state folder.
        if root.starts_with(resolve(&paths.state)) {
            found.protected.extend(disk::entries(&paths.state).into_iter().filter(|it| !root.starts_with(resolve(it))));
        } else {
            found.protected.push(paths.state.clone());
        }
        let mut named = Vec::from_iter(repository_of(root).filter(|path| path.parent() != Some(root)));

        let elsewhere = read.searched(root).chain(write.searched(root)).filter(|folder| !folder.starts_with(root));
        let mut folders: Vec<(PathBuf, bool)> = elsewhere.map(|folder| (folder, false)).collect();
        folders.push((root.into(), true));
        for other in others.iter().map(|folder| resolve(folder)).filter(|folder| !folder.starts_with(root)) {
            folders.push((other, true));
        }
        let mut count = 0;
        while let Some((folder, is_users)) = folders.pop() {
            count += 1;
            if count > MAX_FOLDERS {
                return Err(Error::failed(format!(
                    "over {MAX_FOLDERS} folders would have to be searched to confine it"
                )));
            }
            let listing = self.list(config, root, &folder);
            found.protected.extend_from_slice(&listing.denied.protected);
            found.hidden.extend_from_slice(&listing.denied.hidden);
            named.extend(listing.named.iter().filter(|_| is_users).cloned());
            for inner in &listing.folders {
                let is_ours = paths.homes.iter().chain([&paths.state, &paths.cache]).any(|ours| ours == inner);
                let is_users = is_users && !is_ours && !is_generated(inner) && !has_name(inner, &PROTECTED_NAMES);
                folders.extend((is_users || has_rules).then(|| (inner.clone(), is_users)));
            }
        }
        found.protected.extend(named.iter().flat_map(|path| with_links(path)));
        found.protected.extend(programs_of_servers(config, root));
        Ok(found)
    }

    fn list(&self, config: &Config, root: &Path, folder: &Path) -> Arc<Listing> {
        let about = folder.symlink_metadata().ok();
        let stamp = about.as_ref().map(|it| (it.ino(), it.ctime(), it.ctime_nsec())).unwrap_or_default();
        if let Some(known) = self.0.lock().get(folder).filter(|known| known.stamp == stamp) {
            return known.clone();
        }
        let mut listing = Listing { stamp, ..Listing::default() };
        // A command could have closed a folder to hide what is in it from this search, and would then open it again.
        match folder.join(".").symlink_metadata().and_then(|_| fs::read_dir(folder)) {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {}
            Err(_) => listing.denied.hidden.push(folder.into()),
            Ok(entries) => {
                for entry in entries.flatten() {
                    let path = entry.path();
                    if config.deny_read.matches(&path, root) {
                        listing.denied.hidden.push(path);
                        continue;
                    }
                    if config.deny_write.matches(&path, root) && !config.deny_write.matches(folder, root) {
                        listing.denied.protected.push(path.clone());
                    }
                    listing.named.extend(has_name(&path, &PROTECTED_NAMES).then(|| path.clone()));
                    if entry.file_type().is_ok_and(|kind| kind.is_dir()) && entry.file_name() != ".git" {
                        listing.folders.push(path);
                    }
                }
            }
        }
        let listing = Arc::new(listing);
        // A second change within one tick of the clock would leave the same time.
        if stamp.1 + 2 < jiff::Timestamp::now().as_second() {
            self.0.lock().insert(folder.into(), listing.clone());
        }
        listing
    }
}

/// What a sandboxed command is kept from at the moment that it uses a path.
pub struct Names {
    pub config: Arc<Config>,
    pub root: PathBuf,
    /// Where credentials would lie, and none do yet.
    pub absent: Vec<PathBuf>,
}

impl Rules for Names {
    fn hides(&self, path: &Path) -> bool {
        let holds = |place: &PathBuf| path.as_os_str().as_bytes().starts_with(place.as_os_str().as_bytes());
        self.absent.iter().any(|place| holds(place) && path.starts_with(place))
            || self.config.deny_read.matches(path, &self.root)
    }

    fn forbids_writing(&self, path: &Path) -> bool {
        self.config.deny_write.matches(path, &self.root)
    }

    fn protected_names(&self) -> &[&str] {
        &PROTECTED_NAMES
    }

    fn has_protected_name(&self, path: &Path, top: &Path) -> bool {
        let below = || path.ancestors().take_while(|folder| *folder != top);
        let is_users = |named: &Path| !below().skip_while(|it| *it != named).any(is_generated);
        // With a `HEAD`, git takes a folder for a repository, and obeys the `config` there.
        below().any(|it| {
            has_name(it, &[".git"]) || ((has_name(it, &PROTECTED_NAMES) || it.ends_with("HEAD")) && is_users(it))
        })
    }

    fn stand_in(&self, path: &Path) -> Option<String> {
        Some(match self.config.deny_read.covers(path, &self.root) {
            true => credentials::NOTICE.into(),
            false => credentials::stand_in(&self.config, path),
        })
    }
}

/// The nearest `.git` at or above a folder.
pub fn repository_of(root: &Path) -> Option<PathBuf> {
    root.ancestors().map(|folder| folder.join(".git")).find(|path| path.exists())
}

/// The project's files that the user's own MCP servers run. Those of the project's servers are part of their approval.
fn programs_of_servers(config: &Config, root: &Path) -> Vec<PathBuf> {
    let own = config.servers.iter().filter(|server| server.origin != Origin::Project && server.is_active());
    own.flat_map(|server| server.settings.programs_in(&config.paths))
        .map(|file| rebase(&file, &config.paths.root, root))
        .collect()
}

/// Tools fill and clear such a folder, so a protected name in it is not the user's.
fn is_generated(folder: &Path) -> bool {
    has_name(folder, &["node_modules", "site-packages", "__pycache__"])
        || (has_name(folder, &["target", ".venv", "venv"])
            && ["CACHEDIR.TAG", "pyvenv.cfg"].iter().any(|mark| folder.join(mark).exists()))
}

fn has_name(path: &Path, names: &[&str]) -> bool {
    path.file_name().is_some_and(|own| names.iter().any(|name| own.eq_ignore_ascii_case(name)))
}

/// The protected things at the top of `folder` that exist, with the links in them.
fn protected_in(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let named = PROTECTED_NAMES.iter().map(|name| folder.join(name));
    named.filter(|path| path.symlink_metadata().is_ok()).flat_map(|path| with_links(&path))
}

/// Whether a path of the project at `root` is protected, under its own name or behind a link.
pub fn is_protected(config: &Config, real: &Path, root: &Path) -> bool {
    let relative = real.strip_prefix(root).unwrap_or(real);
    relative.ancestors().any(|path| has_name(path, &PROTECTED_NAMES)) || !aliases_of(config, real, root).is_empty()
}

/// The protected paths by which `real` can be reached too, from `root`, or that would run it.
pub fn aliases_of(config: &Config, real: &Path, root: &Path) -> Vec<String> {
    let leading = protected_in(root).filter(|path| !real.starts_with(path) && real.starts_with(resolve(path)));
    let mut aliases: Vec<String> =
        leading.map(|path| path.strip_prefix(root).unwrap_or(&path).to_string_lossy().into()).collect();
    let repositories = real.ancestors().skip(1).map(|folder| folder.join(".git")).filter(|path| path.exists());
    let holds = |path: PathBuf| real.starts_with(resolve(&path));
    if real.ends_with("HEAD") || repositories.flat_map(|dot_git| git_settings::files_of(&dot_git)).any(holds) {
        aliases.push(".git/config".into());
    }
    aliases.extend(programs_of_servers(config, root).into_iter().any(holds).then(|| ".mcp.json".into()));
    aliases
}

/// A protected path, and whatever it keeps somewhere else.
fn with_links(path: &Path) -> Vec<PathBuf> {
    let mut paths = vec![path.to_owned()];
    if path.file_name() != Some(OsStr::new(".git")) {
        find_links(path, 3, &mut paths);
        return paths;
    }
    for file in git_settings::files_of(path) {
        find_links(&file, 1, &mut paths);
        paths.push(file);
    }
    for folder in git_folders(path) {
        find_links(&folder, 1, &mut paths);
        find_links(&folder.join("hooks"), 1, &mut paths);
    }
    paths.extend(git_data(path));
    paths
}

fn find_links(folder: &Path, depth: usize, links: &mut Vec<PathBuf>) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        match entry.file_type() {
            Ok(kind) if kind.is_symlink() => links.push(entry.path()),
            // Claude Code keeps whole checkouts in `.claude/worktrees`.
            Ok(kind) if kind.is_dir() && depth > 1 && entry.file_name() != "worktrees" => {
                find_links(&entry.path(), depth - 1, links);
            }
            _ => {}
        }
    }
}
