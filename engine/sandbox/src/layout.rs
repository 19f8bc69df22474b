//! Says which files a sandboxed command may write and see, in terms that every system can enforce.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rhagent_config::{rebase, resolve, trail};

use crate::proxy::{Permit, Proxy};
use crate::scratch::Leftovers;

/// Absolute paths, which may lead through links and need not exist.
#[derive(Clone)]
pub struct Layout {
    pub write: Vec<PathBuf>,
    /// What cannot be written, removed, renamed or created, wherever it lies.
    pub protected: Vec<PathBuf>,
    /// What cannot be read either.
    pub hidden: Vec<PathBuf>,
    /// Our own folders, which are writable although they lie in a protected one.
    pub scratch: Vec<PathBuf>,
    /// What can be read although it lies in a hidden folder.
    pub visible: Vec<PathBuf>,
    /// Git's folders whose objects, refs, logs and index may be written, although they are protected.
    pub git: Vec<PathBuf>,
    pub rules: Arc<dyn Rules>,
}

/// Closes paths that cannot be listed beforehand. Each is given a real path. On macOS only `protected_names` is asked.
pub trait Rules: Send + Sync {
    fn hides(&self, _path: &Path) -> bool {
        false
    }

    fn forbids_writing(&self, _path: &Path) -> bool {
        false
    }

    /// Names that are protected at any depth of a folder that may be written.
    fn protected_names(&self) -> &[&str] {
        &[]
    }

    /// Whether one of those counts in `path`, below the folder `top`.
    fn has_protected_name(&self, _path: &Path, _top: &Path) -> bool {
        false
    }

    /// The text to show in place of a hidden file. With none, opening it fails.
    fn stand_in(&self, _path: &Path) -> Option<String> {
        None
    }
}

impl Rules for () {}

/// What must last as long as a command.
pub(crate) type Held = Box<dyn Send + Sync>;

/// What a command gets besides its layout.
#[allow(dead_code, reason = "Linux and macOS each use a part")]
pub(crate) struct Setup<'a> {
    /// Its working directory, as it sees it.
    pub cwd: PathBuf,
    pub substitute: Option<&'a Substitute>,
    pub proxy: &'a Arc<Proxy>,
    pub permit: Arc<Permit>,
    pub reserved_ports: &'a [u16],
    pub leftovers: &'a Arc<Leftovers>,
}

/// The starts of the names in git's folder that hold only data. The rest can make git run a program, or lead it to
/// other settings: `config`, `hooks`, `commondir`, `modules`, `worktrees`, and the to-do list of a rebase.
#[rustfmt::skip]
pub(crate) const GIT_DATA: [&str; 27] = [
    "objects", "refs", "reftable", "packed-refs", "logs", "index", "next-index-", "sharedindex", "shallow", "sequencer",
    "rr-cache", "lfs", "gc.", "HEAD", "ORIG_HEAD", "FETCH_HEAD", "MERGE_", "AUTO_MERGE", "CHERRY_PICK_HEAD",
    "REVERT_HEAD", "REBASE_HEAD", "COMMIT_EDITMSG", "SQUASH_MSG", "TAG_EDITMSG", "NOTES_", "BISECT_", "info/refs",
];

#[cfg(target_os = "linux")]
pub(crate) fn is_git_data(inside: &Path) -> bool {
    inside.to_str().is_some_and(|path| GIT_DATA.iter().any(|start| path.starts_with(start)))
}

/// A copy that stands in for the project.
#[derive(Clone)]
pub(crate) struct Substitute {
    pub copy: PathBuf,
    pub project: PathBuf,
}

impl Substitute {
    pub fn shown(&self, path: &Path) -> PathBuf {
        rebase(path, &self.copy, &self.project)
    }

    #[cfg_attr(not(target_os = "linux"), allow(dead_code))]
    pub fn real(&self, path: &Path) -> PathBuf {
        rebase(path, &self.project, &self.copy)
    }
}

/// A folder whose changes go somewhere else.
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub struct Overlay {
    pub folder: PathBuf,
    /// A folder of its own, in which `changes` has what was written.
    pub place: PathBuf,
}

impl Default for Layout {
    fn default() -> Self {
        let (write, protected, hidden, scratch, visible, git) = Default::default();
        Self { write, protected, hidden, scratch, visible, git, rules: Arc::new(()) }
    }
}

impl Layout {
    /// The same with real paths, none of which lies in another of its list. It also gives each link and folder that
    /// leads to something protected and must not be renamed.
    pub(crate) fn resolved(&self) -> (Self, BTreeSet<PathBuf>) {
        let real = |paths: &[PathBuf]| outermost(paths.iter().map(|path| resolve(path)).collect());
        let each = |paths: &[PathBuf]| paths.iter().map(|path| resolve(path)).collect::<Vec<_>>();
        let (hidden, scratch) = (real(&self.hidden), each(&self.scratch));
        let protected = outermost(each(&self.protected).into_iter().chain(hidden.clone()).collect());
        let wanted = [real(&self.write), scratch.clone()].concat();
        // An earlier command could have pointed such a link anywhere.
        let is_planted = |step: &PathBuf| step.is_symlink() && lies_in(step, &wanted);
        let mut write: Vec<PathBuf> =
            self.write.iter().filter(|path| !trail(path).iter().any(is_planted)).map(|path| resolve(path)).collect();
        write.retain(|path| !lies_in(path, &protected));
        let write = outermost(write.into_iter().collect());
        let is_movable = |step: &PathBuf| step.parent().is_some_and(|folder| lies_in(folder, &write));
        let guarded = self.protected.iter().chain(&self.hidden);
        let mut fixed: BTreeSet<PathBuf> = guarded.flat_map(|path| trail(path)).filter(is_movable).collect();
        fixed.retain(|step| !lies_in(step, &protected));
        let (visible, git, rules) = (each(&self.visible), each(&self.git), self.rules.clone());
        (Self { write, protected, hidden, scratch, visible, git, rules }, fixed)
    }
}

pub(crate) fn lies_in(path: &Path, folders: &[PathBuf]) -> bool {
    folders.iter().any(|folder| path.starts_with(folder))
}

fn outermost(paths: BTreeSet<PathBuf>) -> Vec<PathBuf> {
    let mut paths: Vec<PathBuf> = paths.into_iter().collect();
    paths.dedup_by(|later, earlier| later.starts_with(earlier));
    paths
}
