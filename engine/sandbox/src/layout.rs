//! Says which files a sandboxed command may write and see, in terms that every system can enforce.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use rhagent_config::{rebase, resolve, trail};

/// Absolute paths, which may lead through links and need not exist.
#[derive(Default, Clone)]
pub struct Layout {
    pub write: Vec<PathBuf>,
    /// What cannot be written, removed, renamed or created, wherever it lies.
    pub protected: Vec<PathBuf>,
    /// What cannot be read either.
    pub hidden: Vec<PathBuf>,
    /// Our own folders, which are writable although they lie in a protected one.
    pub scratch: Vec<PathBuf>,
    /// What must stay in sight although the command has a `/tmp` and caches of its own.
    pub visible: Vec<PathBuf>,
}

/// What a command shares with the others of its container.
#[allow(dead_code, reason = "Linux and macOS each use a part")]
pub(crate) struct Shared<'a> {
    /// The container's own folder. Its `tmp` is the temporary one.
    pub folder: &'a Path,
    /// Each private view of a cache, and the cache that it stands in for.
    pub views: Vec<(PathBuf, PathBuf)>,
    /// The ports on loopback that lead out.
    pub ports: Vec<u16>,
    pub substitute: Option<&'a Substitute>,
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

impl Layout {
    /// The same with real paths, none of which lies in another of its list. It also gives each link and folder that
    /// leads to something protected and must not be renamed.
    pub(crate) fn resolved(&self) -> (Self, BTreeSet<PathBuf>) {
        let real = |paths: &[PathBuf]| outermost(paths.iter().map(|path| resolve(path)).collect());
        let (hidden, scratch) = (real(&self.hidden), real(&self.scratch));
        let guarded = [&self.protected[..], &self.hidden].concat();
        let (protected, wanted) = (real(&guarded), [real(&self.write), scratch.clone()].concat());
        // An earlier command could have pointed such a link anywhere.
        let is_planted = |step: &PathBuf| step.is_symlink() && lies_in(step, &wanted);
        let mut write: Vec<PathBuf> =
            self.write.iter().filter(|path| !trail(path).iter().any(is_planted)).map(|path| resolve(path)).collect();
        write.retain(|path| !lies_in(path, &protected));
        let write = outermost(write.into_iter().collect());
        let is_movable = |step: &PathBuf| step.parent().is_some_and(|folder| lies_in(folder, &write));
        let mut fixed: BTreeSet<PathBuf> = guarded.iter().flat_map(|path| trail(path)).filter(is_movable).collect();
        fixed.retain(|step| !lies_in(step, &protected));
        let visible = self.visible.iter().map(|path| resolve(path)).collect();
        (Self { write, protected, hidden, scratch, visible }, fixed)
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
