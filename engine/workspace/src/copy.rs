//! A private copy of the project, in the state folder.
//!
//! What git does not ignore is really copied, with its times. Ignored folders and `.git` are overlays that only its
//! commands see. Whoever uses a copy holds a lock on it, so one with no lock was left by a killed process.

use std::collections::{BTreeSet, HashSet};
use std::fs::{self, File, FileTimes};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::SystemTime;

use rhagent_config::{Config, disk, git_folders, rebase, resolve};
use rhagent_core::{Memory, Place};
use rhagent_sandbox::process::Launch;
use rhagent_sandbox::{Overlay, View, remove_tree, view_status};
use tokio_util::sync::CancellationToken;

use crate::change::Change;
use crate::git::Head;
use crate::index::{Entry, Index, Stamp};
use crate::scan::{Purpose, Scan, WORTH_SAVING, in_parallel, ours, scan};
use crate::store::{LARGE, Store};
use crate::sweep::sweep_if_due;

/// The files beside `files`. While the one that `NEEDED_BY` names exists, the copy is not swept.
const BASE: &str = "base";
const COPIED: &str = "copied";
pub(crate) const IGNORED: &str = "ignored";
const NEEDED_BY: &str = "needed-by";
/// How the folder of a commit's copy starts.
const CHECKOUT: &str = "rhagent-checkout-";

pub struct WorkingCopy {
    /// Its top, as a real path.
    pub root: PathBuf,
    pub store: Store,
    /// What its commands see, or why they have only the plain copy.
    pub view: Result<Arc<View>, String>,
    /// Cancelled when it is removed.
    pub ended: CancellationToken,
    /// What its commands share.
    pub memory: Memory,
    /// It outlives this process.
    pub stays: AtomicBool,
    /// The large files that git does not ignore and that there was no room to copy.
    pub too_large: Vec<PathBuf>,
    pub(crate) folder: PathBuf,
    /// The project's files as they were, and their copies as they were made.
    pub(crate) base: Index,
    copied: Index,
    pub(crate) ignored: Vec<PathBuf>,
    pub(crate) overlays: Vec<Overlay>,
    _lock: File,
}

impl WorkingCopy {
    /// Where the copy called `name` is, or would be.
    pub fn folder(config: &Config, name: &str) -> PathBuf {
        resolve(&config.paths.state).join("workspaces").join(name)
    }

    /// Copies the project as it is now. An earlier copy of that name is replaced.
    pub fn create(config: Arc<Config>, name: &str, cancel: &CancellationToken) -> io::Result<Self> {
        let (folder, store) = (Self::folder(&config, name), Store::new(config.clone(), &config.paths.root));
        sweep(folder.parent().unwrap_or(&folder), "");
        let (index, began) = (store.folder.join("index-of-copies"), SystemTime::now());
        let known = if store.object("").exists() { Index::load(&index) } else { Index::default() };
        let found = scan(&store, &store.root, &known, Purpose::Copy, cancel)?;
        if found.read > WORTH_SAVING {
            let _ = found.index.save(&index);
        }
        let _ = remove_tree(&folder);
        disk::create_private_dir(&folder)?;
        let ours = ours(&store);
        let mut ignored = found.ignored;
        ignored.retain(|path| !ours.contains(path) && !path.ends_with("__pycache__"));
        let mut copy = Self::new(store, folder, found.index, ignored)?;
        copy.copy_files(cancel)?;
        copy.base.save(&copy.folder.join(BASE))?;
        copy.copied.save(&copy.folder.join(COPIED))?;
        let ignored: Vec<&[u8]> = copy.ignored.iter().map(|path| path.as_os_str().as_bytes()).collect();
        fs::write(copy.folder.join(IGNORED), ignored.join(&0))?;
        sweep_if_due(&copy.store, &[], began);
        copy.mount();
        Ok(copy)
    }

    /// Checks a commit of the project out under `$TMPDIR`. It is a plain copy, with a repository of its own.
    pub fn of_commit(config: &Arc<Config>, head: &Head) -> io::Result<Self> {
        let all = resolve(&std::env::temp_dir());
        sweep(&all, CHECKOUT);
        let folder = all.join(format!("{CHECKOUT}{}", rhagent_core::text::random_id()));
        fs::DirBuilder::new().mode(0o700).create(&folder)?;
        let mut copy = Self::new(Store::new(config.clone(), &config.paths.root), folder, Index::default(), Vec::new())?;
        File::create(copy.folder.join(IGNORED))?;
        fs::create_dir(&copy.root)?;
        head.check_out(&copy.root)?;

        copy.copied = scan(&copy.store, &copy.root, &copy.base, Purpose::Copy, &copy.ended)?.index;
        Ok(copy)
    }

    /// Takes up a copy that an earlier process made.
    pub fn open(config: Arc<Config>, name: &str) -> io::Result<Self> {
        let (folder, store) = (Self::folder(&config, name), Store::new(config.clone(), &config.paths.root));
        let ignored = fs::read(folder.join(IGNORED))?;
        let ignored = ignored.split(|byte| *byte == 0).filter(|path| !path.is_empty());
        let ignored = ignored.map(|path| std::ffi::OsStr::from_bytes(path).into()).collect();
        let (base, copied) = (Index::load(&folder.join(BASE)), Index::load(&folder.join(COPIED)));
        let mut copy = Self::new(store, folder, base, ignored)?;
        let is_stub = |(_, entry): &(&Path, &Entry)| entry.stamp.size == 0 && entry.version.is_left_out();
        let stubs = copied.entries().filter(is_stub).map(|(folder, entry)| folder.join(&entry.name));
        copy.too_large = stubs.filter(|path| copy.base.get(path).is_some_and(|it| it.stamp.size > LARGE)).collect();
        copy.copied = copied;
        copy.mount();
        Ok(copy)
    }

    fn new(store: Store, folder: PathBuf, base: Index, ignored: Vec<PathBuf>) -> io::Result<Self> {
        let _lock = File::open(&folder)?;
        if let Err(fs::TryLockError::WouldBlock) = _lock.try_lock() {
            return Err(io::Error::other("another rhagent is using it"));
        }
        let (ended, memory, stays, too_large, copied, overlays) = Default::default();
        let (root, view) = (folder.join("files"), Err(String::new()));
        Ok(Self { root, store, view, ended, memory, stays, too_large, folder, base, copied, ignored, overlays, _lock })
    }

    /// The copy that a run works in, if any.
    pub fn of(place: &Place) -> Option<&Self> {
        place.copy.as_ref()?.downcast_ref()
    }

    pub fn place(self: &Arc<Self>) -> Place {
        let cwd = self.real(&self.store.config.paths.cwd);
        let _ = fs::create_dir_all(&cwd);
        Place { root: self.root.clone(), cwd, copy: Some(self.clone()) }
    }

    /// Where the copy of one of the project's paths is.
    pub fn real(&self, path: &Path) -> PathBuf {
        rebase(path, &self.store.root, &self.root)
    }

    /// The path by which its commands know one of its files.
    pub fn shown(&self, path: &Path) -> PathBuf {
        if self.view.is_ok() { rebase(path, &self.root, &self.store.root) } else { path.into() }
    }

    /// For one of its paths that lies in an overlay, where what its commands see there can be read.
    pub fn behind_overlay(&self, path: &Path) -> Option<PathBuf> {
        let original = rebase(path, &self.root, &self.store.root);
        let overlay = self.overlays.iter().find(|overlay| original.starts_with(&overlay.folder))?;
        let changed = rebase(&original, &overlay.folder, &overlay.place.join("changes"));
        let is_own = changed.symlink_metadata().is_ok_and(|about| !about.is_dir() || !original.exists());
        Some(if is_own { changed } else { original })
    }

    /// Makes a program run in it.
    pub fn enter(&self, launch: &mut Launch) {
        launch.cwd = self.real(&launch.cwd);
        match &self.view {
            Ok(view) => launch.confinement = Some(view.clone()),
            // Otherwise git would take a repository above the state folder for the project's.
            Err(_) => launch.env.push(("GIT_CEILING_DIRECTORIES".into(), self.folder.clone().into())),
        }
    }

    /// Keeps it from being swept for as long as `file` exists.
    pub fn tie_to(&self, file: &Path) -> io::Result<()> {
        fs::write(self.folder.join(NEEDED_BY), file.as_os_str().as_bytes())
    }

    /// Removes what an earlier process left under this name, unless that was kept or is in use.
    pub fn release(config: &Config, name: &str) {
        let folder = Self::folder(config, name);
        let is_kept =
            fs::read(folder.join(NEEDED_BY)).is_ok_and(|by| by == folder.join("files").as_os_str().as_bytes());
        if let Ok(lock) = File::open(&folder)
            && !is_kept
            && lock.try_lock().is_ok()
        {
            let _ = remove_tree(&folder);
        }
    }

    /// How its files differ from the project's as they were, by the project's paths.
    pub fn changes(&self) -> io::Result<Vec<Change>> {
        let (now, mut changes) = (self.scan()?.index, Vec::new());
        let unseen: HashSet<&Path> = self.ignored.iter().chain(&self.too_large).map(PathBuf::as_path).collect();
        for (path, old, new) in self.copied.differences(&now) {
            if !path.ancestors().any(|it| unseen.contains(it)) && !self.store.is_secret(&path) {
                // It may be large, or only have become ignored.
                let kept = new.map(|new| new.version.clone()).filter(|version| !version.is_left_out());
                let after = kept.map_or_else(|| self.store.look(&self.real(&path), true), |it| Ok(Some(it)))?;
                changes.extend(Change::between(path, old.map(|old| old.version.clone()), after));
            }
        }
        changes.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(changes)
    }

    pub(crate) fn scan(&self) -> io::Result<Scan> {
        if self.ended.is_cancelled() || !self.root.is_dir() {
            return Err(io::Error::other("it has been discarded"));
        }
        scan(&self.store, &self.root, &self.copied, Purpose::Copy, &self.ended)
    }

    pub fn remove(&self) {
        if !self.ended.is_cancelled() {
            self.ended.cancel();
            let _ = remove_tree(&self.folder);
            sweep_if_due(&self.store, &[], SystemTime::now());
        }
    }

    fn copy_files(&mut self, cancel: &CancellationToken) -> io::Result<()> {
        let large = self.base.entries().filter(|(_, entry)| entry.stamp.size > LARGE && !entry.version.is_folder());
        let mut large: Vec<_> = large.map(|(folder, entry)| (entry.stamp.size, folder.join(&entry.name))).collect();
        large.sort();
        let (room, mut total) = (self.store.limit().min(self.store.room()), 0);
        for (size, path) in large {
            total += size;
            self.too_large.extend((total > room).then_some(path));
        }
        let mut copied = self.base.clone();
        copied.0.keys().try_for_each(|folder| fs::create_dir_all(self.real(folder.as_ref())))?;
        let copy_entry = |(path, entry): (PathBuf, &mut Entry)| {
            if cancel.is_cancelled() {
                return Err(io::ErrorKind::Interrupted.into());
            }
            self.copy_file(&path, false)?;
            (entry.stamp, entry.is_recent) =
                (self.real(&path).symlink_metadata().map(|it| Stamp::of(&it)).unwrap_or_default(), false);
            Ok::<_, io::Error>(())
        };
        let entries = copied.0.iter_mut().flat_map(|(folder, entries)| {
            let files = Arc::make_mut(entries).iter_mut().filter(|entry| !entry.version.is_folder());
            files.map(move |entry| (Path::new(folder).join(&entry.name), entry))
        });
        in_parallel(entries.collect(), copy_entry).into_iter().collect::<io::Result<()>>()?;
        for folder in copied.0.keys().map(Path::new) {
            folder
                .metadata()
                .into_iter()
                .try_for_each(|about| fs::set_permissions(self.real(folder), about.permissions()))?;
        }
        let loose =
            self.ignored.iter().filter(|path| !is_folder(path) && (!path.ends_with(".git") || view_status().is_ok()));
        loose.into_iter().try_for_each(|path| self.copy_file(path, true))?;
        self.copied = copied;
        Ok(())
    }

    fn copy_file(&self, path: &Path, is_ignored: bool) -> io::Result<()> {
        // What is gone since the scan counts as removed, which it is.
        let (Ok(about), target) = (path.symlink_metadata(), self.real(path)) else { return Ok(()) };
        if about.is_symlink() {
            return self.link_for(path, is_ignored)?.map_or(Ok(()), |link| std::os::unix::fs::symlink(link, target));
        } else if !about.is_file() {
            return Ok(());
        }
        let mut copy = File::create_new(target)?;
        if !self.is_lent(path, is_ignored)
            && let Ok(mut original) = File::open(path)
        {
            io::copy(&mut original, &mut copy)?;
        }
        copy.set_permissions(about.permissions())?;
        // Build tools go by these.
        copy.set_times(FileTimes::new().set_modified(about.modified()?))
    }

    /// What the copy of a link points to. In a plain copy, none may lead back into the project or its packages.
    fn link_for(&self, path: &Path, is_ignored: bool) -> io::Result<Option<PathBuf>> {
        let link = path.read_link()?;
        if view_status().is_ok() {
            return Ok(Some(link));
        }
        Ok((!is_ignored || resolve(path).starts_with(&self.store.root)).then(|| self.real(&link)))
    }

    /// The user's folders outside the project that its links lead to.
    fn linked_folders(&self) -> BTreeSet<PathBuf> {
        let (project, owner) = (&self.store.root, |path: &Path| path.metadata().ok().map(|about| about.uid()));
        let links =
            self.base.entries().filter(|(_, it)| it.version.is_link()).map(|(folder, it)| folder.join(&it.name));
        let targets =
            links.chain(self.ignored.iter().filter(|path| path.is_symlink()).cloned()).map(|link| resolve(&link));
        let is_apart = |target: &PathBuf| {
            !target.starts_with(project) && !project.starts_with(target) && !self.folder.starts_with(target)
        };
        let all: BTreeSet<_> =
            targets.filter(|it| it.is_dir() && is_apart(it) && owner(it) == owner(project)).collect();
        all.iter().filter(|it| !it.ancestors().skip(1).any(|above| all.contains(above))).cloned().collect()
    }

    /// Such a file is empty in the copy, and its commands see the project's, read-only.
    fn is_lent(&self, path: &Path, is_ignored: bool) -> bool {
        let is_large = || path.metadata().is_ok_and(|about| about.len() > LARGE);
        self.store.is_secret(path) || (is_ignored && is_large()) || self.too_large.iter().any(|it| it == path)
    }

    fn mount(&mut self) {
        let project = &self.store.root;
        let dot_git = project.ancestors().map(|folder| folder.join(".git")).find(|path| path.exists());
        // A worktree's own folder lies in the repository's, which comes last.
        let outside = dot_git.and_then(|path| git_folders(&path).pop()).map(|folder| resolve(&folder));
        let folders = self
            .ignored
            .iter()
            .cloned()
            .chain(outside.filter(|folder| !folder.starts_with(project)))
            .chain(self.linked_folders());
        let overlay = |(at, folder)| Overlay { folder, place: self.folder.join(format!("overlay-{at}")) };
        let overlays: Vec<Overlay> = folders.enumerate().filter(|(_, path)| is_folder(path)).map(overlay).collect();
        let left_out = self.base.entries().filter(|(_, entry)| entry.version.is_left_out());
        let left_out = left_out.map(|(folder, entry)| (folder.join(&entry.name), false));
        let lent = left_out.chain(self.ignored.iter().map(|path| (path.clone(), true)));
        let lent = lent.filter(|(path, is_ignored)| {
            self.is_lent(path, *is_ignored) && !path.is_symlink() && self.real(path).is_file()
        });
        let lent: Vec<PathBuf> = lent.map(|(path, _)| path).filter(|path| path.is_file()).collect();
        let view = || View::new(&self.root, project, &overlays, &lent).map_err(|error| error.to_string());
        self.view = view_status().and_then(|()| view()).map(Arc::new);
        if self.view.is_ok() {
            self.overlays = overlays;
        } else {
            // It would lead git to the real repository.
            let _ = fs::remove_file(self.root.join(".git"));
        }
    }
}

impl Drop for WorkingCopy {
    fn drop(&mut self) {
        if !self.stays.load(Relaxed) {
            self.remove();
        }
    }
}

fn is_folder(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|about| about.is_dir())
}

/// Removes the copies that killed processes left, once in each process.
fn sweep(all: &Path, prefix: &str) {
    static SWEEP: std::sync::Once = std::sync::Once::new();
    let is_abandoned = |folder: &Path| {
        // A folder is not locked in the moment that it is made.
        let age = folder.metadata().and_then(|about| about.modified()).ok().and_then(|time| time.elapsed().ok());
        let needed_by = fs::read(folder.join(NEEDED_BY)).unwrap_or_default();
        (folder.join(IGNORED).exists() || age.is_some_and(|age| age.as_secs() > 60))
            && !Path::new(std::ffi::OsStr::from_bytes(&needed_by)).exists()
    };
    SWEEP.call_once(|| {
        for folder in disk::entries(all) {
            if folder.file_name().is_some_and(|name| name.as_bytes().starts_with(prefix.as_bytes()))
                && is_folder(&folder)
                && let Ok(lock) = File::open(&folder)
                && is_abandoned(&folder)
                && lock.try_lock().is_ok()
            {
                let _ = remove_tree(&folder);
            }
        }
    });
}
