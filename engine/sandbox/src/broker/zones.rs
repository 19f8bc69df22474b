//! Says what a sandboxed command may do at a path that has no symlink in it.
//!
//! The nearest listed folder above a path decides, so a verdict costs the same however much is listed. What is closed
//! is compared without case, as some file systems do, and what is open is compared exactly.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use super::walk::Found;
use crate::layout::{Layout, Setup, Substitute, is_git_data, lies_in};
use crate::scratch::Leftovers;

/// Where any program may leave files. A command may add to them, and change only what its conversation added.
const SHARED_FOLDERS: [&str; 3] = ["/tmp", "/var/tmp", "/dev/shm"];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Zone {
    Hidden,
    ReadOnly,
    /// Git's objects, refs, logs and index.
    Git,
    Project,
    Scratch,
}

impl Zone {
    pub fn is_writable(self) -> bool {
        self > Self::ReadOnly
    }
}

pub(crate) struct Zones {
    layout: Layout,
    open: HashMap<Vec<u8>, Zone>,
    closed: HashMap<Vec<u8>, Zone>,
    /// Links and folders that must not be removed, renamed or replaced.
    fixed: HashSet<Vec<u8>>,
    /// Each closed file by its device and inode, to know it under another name.
    closed_files: OnceLock<HashMap<(u64, u64), Zone>>,
    substitute: Option<Substitute>,
    shared: Vec<PathBuf>,
    leftovers: Arc<Leftovers>,
}

impl Zones {
    pub fn new(layout: &Layout, setup: &Setup) -> Self {
        let (layout, fixed) = layout.resolved();
        let substitute = setup.substitute.cloned();
        let exact = |path: &PathBuf| real(&substitute, path).as_os_str().as_bytes().to_vec();
        let caseless = |path: &PathBuf| exact(path).to_ascii_lowercase();
        let open =
            [(&layout.visible, Zone::ReadOnly), (&layout.scratch, Zone::Scratch), (&layout.write, Zone::Project)];
        let open = open.iter().flat_map(|(paths, zone)| paths.iter().map(|path| (exact(path), *zone))).collect();
        let closed = [(&layout.protected, Zone::ReadOnly), (&layout.hidden, Zone::Hidden)];
        let closed = closed.iter().flat_map(|(paths, zone)| paths.iter().map(|path| (caseless(path), *zone))).collect();
        let fixed = fixed.iter().chain(&layout.write).chain(&layout.scratch).map(caseless).collect();
        let shared = SHARED_FOLDERS.iter().filter_map(|folder| Path::new(folder).canonicalize().ok()).collect();
        let leftovers = setup.leftovers.clone();
        Self { layout, open, closed, fixed, closed_files: OnceLock::new(), substitute, shared, leftovers }
    }

    /// The folders outside which nothing is ever written.
    pub fn writable_folders(&self) -> Vec<PathBuf> {
        for folder in self.layout.write.iter().filter(|folder| !folder.exists()) {
            let _ = std::fs::create_dir_all(folder);
        }
        [&self.layout.write[..], &self.layout.scratch, &self.layout.git, &self.shared].concat()
    }

    /// Where a path that the command knows lies for other programs. That differs only in a workspace.
    pub(super) fn real<'a>(&self, path: &'a Path) -> Cow<'a, Path> {
        real(&self.substitute, path)
    }

    pub(super) fn of(&self, path: &Path) -> Zone {
        let path = &*self.real(path);
        let (rules, listed) = (&self.layout.rules, self.listed(path));
        match listed {
            Some((_, Zone::Hidden)) => Zone::Hidden,
            _ if rules.hides(path) => Zone::Hidden,
            _ if rules.forbids_writing(path) => Zone::ReadOnly,
            _ if self.is_git_data(path) => Zone::Git,
            Some((top, Zone::Project)) if rules.has_protected_name(path, top) => Zone::ReadOnly,
            Some((_, zone)) => zone,
            None => match self.shared_entry(path) {
                Some((top, entry)) if self.leftovers.may_use(entry) && !rules.has_protected_name(entry, top) => {
                    Zone::Scratch
                }
                _ => Zone::ReadOnly,
            },
        }
    }

    /// The same for a file, which may have been removed, or have other names.
    pub(super) fn of_file(&self, found: &Found) -> Zone {
        let is_unnamed = found.about.st_nlink == 0 && found.path.as_os_str().as_bytes().starts_with(b"/memfd:");
        if is_unnamed || !found.path.is_absolute() {
            return Zone::Scratch;
        }
        names_of(found).map(|path| self.of(path)).chain(self.of_other_names(found)).min().unwrap_or(Zone::Hidden)
    }

    /// Whether that is `Hidden`, which is quicker to learn.
    pub(super) fn hides(&self, found: &Found) -> bool {
        let hides = |path: &Path| matches!(self.listed(path), Some((_, Zone::Hidden))) || self.layout.rules.hides(path);
        names_of(found).any(|path| hides(&self.real(path))) || self.of_other_names(found) == Some(Zone::Hidden)
    }

    /// What is shown in place of a hidden file. Git would commit that, so a command that may commit gets nothing.
    pub(super) fn stand_in(&self, path: &Path) -> Option<String> {
        let path = &*self.real(path);
        let may_commit = !self.layout.git.is_empty() && lies_in(path, &self.layout.write);
        self.layout.rules.stand_in(path).filter(|_| !may_commit)
    }

    pub(super) fn is_fixed(&self, path: &Path) -> bool {
        self.fixed.contains(&self.real(path).as_os_str().as_bytes().to_ascii_lowercase())
    }

    /// Whether a file has a name that the conversation did not give it, and that may lie anywhere.
    pub(super) fn is_shared(&self, found: &Found) -> bool {
        found.about.st_nlink > 1 && found.kind().is_file() && !self.leftovers.linked.lock().contains(&found.identity())
    }

    /// Notes that a file is about to get another name.
    pub(super) fn note_linked(&self, found: &Found) {
        if !self.is_shared(found) {
            self.leftovers.linked.lock().insert(found.identity());
        }
    }

    /// Notes that the command has put something at `path`.
    pub(super) fn claim(&self, path: &Path) {
        if self.shared_entry(path).is_some_and(|(_, entry)| entry == path) && self.listed(path).is_none() {
            self.leftovers.add(path);
        }
    }

    fn listed<'a>(&self, path: &'a Path) -> Option<(&'a Path, Zone)> {
        let exact = path.as_os_str().as_bytes();
        let caseless = exact.to_ascii_lowercase();
        path.ancestors().find_map(|folder| {
            let end = folder.as_os_str().len();
            Some((folder, *self.closed.get(&caseless[..end]).or_else(|| self.open.get(&exact[..end]))?))
        })
    }

    fn is_git_data(&self, path: &Path) -> bool {
        self.layout.git.iter().any(|folder| path.strip_prefix(self.real(folder)).is_ok_and(is_git_data))
    }

    /// The shared folder that holds `path`, and the entry at its top that does.
    fn shared_entry<'a>(&self, path: &'a Path) -> Option<(&'a Path, &'a Path)> {
        path.ancestors().skip(1).zip(path.ancestors()).find(|(top, _)| self.shared.iter().any(|it| it == top))
    }

    fn of_other_names(&self, found: &Found) -> Option<Zone> {
        let identify = || {
            let lists = [(&self.layout.protected, Zone::ReadOnly), (&self.layout.hidden, Zone::Hidden)];
            let all = lists.into_iter().flat_map(|(paths, zone)| paths.iter().map(move |path| (path.metadata(), zone)));
            all.filter_map(|(about, zone)| about.ok().map(|it| ((it.dev(), it.ino()), zone))).collect()
        };
        let has_others = found.about.st_nlink > 1 && found.kind().is_file();
        has_others.then(|| self.closed_files.get_or_init(identify).get(&found.identity()))?.copied()
    }
}

/// The kernel adds a mark to the path of a file that has been removed, and a real name could end the same way.
fn names_of(found: &Found) -> impl Iterator<Item = &Path> {
    let former = found.path.as_os_str().as_bytes().strip_suffix(b" (deleted)");
    former.map(|path| Path::new(OsStr::from_bytes(path))).into_iter().chain([&*found.path])
}

fn real<'a>(substitute: &Option<Substitute>, path: &'a Path) -> Cow<'a, Path> {
    substitute.as_ref().map_or(path.into(), |substitute| substitute.real(path).into())
}
