//! Finds the home, the project, and the folders for state and caches.

use std::env;
use std::path::{Path, PathBuf};

use rhagent_core::{Error, Result};

use crate::brand::NAMES;

/// VisvoAI CLI's folder, which serves where ours is absent.
const VISVOAI: &str = ".visvoai";

/// What an engine was asked to read. By default that is nothing.
#[derive(Debug, Clone, Default)]
pub struct Roots {
    pub cwd: Option<PathBuf>,
    pub home: Option<PathBuf>,
    /// Find the home as the command does, and read `~/.agents` too.
    pub user_home: bool,
    pub project: bool,
    pub state: Option<PathBuf>,
}

#[derive(Debug, Clone)]
pub struct Paths {
    /// The working directory, with links resolved.
    pub cwd: PathBuf,
    /// The project's top folder.
    pub root: PathBuf,
    /// The project's `.rhagent`, which may not exist. `None` when it is not to be read, or is a home.
    pub project_dir: Option<PathBuf>,
    /// Whether the project's own files are read at all.
    pub reads_project: bool,
    pub home: Option<PathBuf>,
    /// A variable chose the home, so it ought to exist.
    pub home_is_named: bool,
    /// The user's own folder, when its `.agents` is to be read.
    pub user: Option<PathBuf>,
    pub state: PathBuf,
    /// Where scripts' stores are.
    pub stores: PathBuf,
    pub cache: PathBuf,
    /// Every folder that is, or on another day would be, this user's rhagent home.
    pub homes: Vec<PathBuf>,
}

impl Paths {
    pub fn find(roots: &Roots) -> Result<Self> {
        let cwd = roots.cwd.as_deref().unwrap_or(Path::new("."));
        let cwd = cwd.canonicalize().ok().filter(|real| real.is_dir());
        let cwd =
            cwd.ok_or_else(|| Error::config("no such folder").in_file(roots.cwd.clone().unwrap_or(".".into())))?;
        let user = env::home_dir().map(real).unwrap_or_else(env::temp_dir);
        let usual_homes = [&NAMES.home_folder, VISVOAI].map(|name| user.join(name));
        let named =
            variable(&NAMES.variable("HOME")).or_else(|| variable("VISVOAI_HOME").filter(|_| !usual_homes[0].is_dir()));
        // A quoted `~` reaches us unexpanded, and would name a folder of the project.
        let named = named.map(|home| home.strip_prefix("~").map_or(home.clone(), |rest| user.join(rest)));
        let home_is_named = named.is_some();
        let home = roots
            .home
            .clone()
            .or_else(|| roots.user_home.then(|| named.unwrap_or_else(|| own_folder(&user, &NAMES.home_folder))));
        let home = home.map(real);
        let homes: Vec<PathBuf> = home.iter().cloned().chain(usual_homes.map(real)).collect();

        let is_home = |folder: &Path| homes.contains(&real(folder.to_owned()));
        let is_project = |folder: &&Path| {
            let mut ours = [&NAMES.project_folder, VISVOAI].into_iter().map(|name| folder.join(name));
            folder.join(".git").exists() || ours.any(|ours| ours.is_dir() && !is_home(&ours))
        };
        let root = cwd.ancestors().find(is_project).unwrap_or(&cwd).to_owned();
        let project_dir =
            Some(own_folder(&root, &NAMES.project_folder)).filter(|folder| roots.project && !is_home(folder));

        let base = |name, usual| variable(name).filter(|path| path.is_absolute()).unwrap_or_else(|| user.join(usual));
        let state = roots.state.clone().unwrap_or_else(|| base("XDG_STATE_HOME", ".local/state").join(NAMES.plain()));
        let cache = base("XDG_CACHE_HOME", ".cache").join(NAMES.plain());
        let user = roots.user_home.then_some(user);
        Ok(Self {
            cwd,
            root,
            project_dir,
            reads_project: roots.project,
            home,
            home_is_named,
            user,
            stores: state.join("state"),
            state,
            cache,
            homes,
        })
    }

    /// Whether `path` is inside the project once links are resolved.
    pub fn contains(&self, path: &Path) -> bool {
        path.canonicalize().is_ok_and(|real| real.starts_with(&self.root))
    }

    /// The project's top, or in a linked git worktree the top of the main one.
    pub fn main_work_tree(&self) -> PathBuf {
        if self.root.join(".git").is_file() {
            crate::links::work_trees(&self.root).remove(0)
        } else {
            self.root.clone()
        }
    }

    /// A file name that stands for this project in the state folder.
    pub fn project_key(&self) -> String {
        rhagent_core::project_key(&self.root)
    }

    /// Every place where rhagent or VisvoAI CLI would store keys, whether or not it is read today.
    pub fn other_secrets(&self) -> impl Iterator<Item = PathBuf> {
        let folders =
            self.homes.iter().cloned().chain([&NAMES.project_folder, VISVOAI].map(|name| self.root.join(name)));
        folders.map(|folder| folder.join("secrets.toml")).chain([self.logins()])
    }

    /// The file that holds the tokens of MCP servers.
    pub fn logins(&self) -> PathBuf {
        self.state.join("mcp-logins.json")
    }
}

/// A configured path made absolute: `~` is the user's folder, and a relative one starts from `base`.
pub fn expand(path: &str, base: &Path) -> PathBuf {
    match (Path::new(path).strip_prefix("~"), env::home_dir()) {
        (Ok(rest), Some(user)) => user.join(rest),
        _ => base.join(path),
    }
}

fn own_folder(parent: &Path, name: &str) -> PathBuf {
    let [ours, theirs] = [name, VISVOAI].map(|name| parent.join(name));
    let is_used = |folder: &Path| folder.read_dir().is_ok_and(|mut entries| entries.next().is_some());
    if theirs.is_dir() && is_used(&theirs) && !is_used(&ours) { theirs } else { ours }
}

fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

fn real(path: PathBuf) -> PathBuf {
    path.canonicalize().or_else(|_| std::path::absolute(&path)).unwrap_or(path)
}
