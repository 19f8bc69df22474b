//! A plain folder for what a rewind or an `apply` would otherwise destroy. People copy files back out of it.

use std::fs::{self, File, FileTimes};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rhagent_config::disk;
use rhagent_core::project_key;
use rhagent_core::text::random_id;

use crate::change::Version;
use crate::keys;
use crate::store::{LARGE, Source, Store, left_out};

const REMOVED: &str = "removed";

pub(crate) struct Aside<'a> {
    store: &'a Store,
    folder: PathBuf,
}

impl<'a> Aside<'a> {
    /// The folder is made by the first file that goes into it.
    pub fn new(store: &'a Store) -> Self {
        let name = format!("{}-{:.4}", jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S"), random_id());
        Self { store, folder: store.config.paths.state.join("undone").join(project_key(&store.root)).join(name) }
    }

    pub fn folder_if_used(&self) -> Option<PathBuf> {
        self.folder.exists().then(|| self.folder.clone())
    }

    /// Takes a file out of the project. On one file system that needs no room.
    pub fn take(&self, path: &Path) -> io::Result<()> {
        // A file with other names could be changed through them.
        let is_movable = path.symlink_metadata()?.nlink() == 1 && self.without_keys(path).is_none();
        if is_movable && fs::rename(path, self.place(REMOVED, path)?).is_ok() {
            return Ok(());
        }
        self.keep_copy(path).and_then(|()| fs::remove_file(path))
    }

    /// Keeps a file that is about to be overwritten.
    pub fn keep_copy(&self, path: &Path) -> io::Result<()> {
        self.copy(path, REMOVED, path)
    }

    /// Copies the file at `from` into one part of the folder, where it is known as the project's `path`.
    pub fn copy(&self, from: &Path, part: &str, path: &Path) -> io::Result<()> {
        let (about, target) = (from.symlink_metadata()?, self.place(part, path)?);
        let copied = match self.without_keys(from) {
            Some(bytes) => disk::create(&target, &bytes, Some(about.mode() & 0o777)),
            None if about.len() > LARGE && about.len() > self.store.room() => Err(io::ErrorKind::StorageFull.into()),
            None => copy(from, &target),
        };
        copied.inspect_err(|_| drop(fs::remove_file(target)))
    }

    /// Keeps the old contents of a file that stays changed.
    pub fn keep_unrestored(&self, path: &Path, version: &Version) -> io::Result<()> {
        let object = self.store.object(version.sha256.as_ref().ok_or(io::ErrorKind::NotFound)?);
        object.metadata().and_then(|_| self.copy(&object, "not-restored", path))
    }

    /// A version that an earlier rewind set aside.
    pub fn find(&self, path: &Path, version: &Version) -> Option<Source> {
        // A copy on another file system has another inode, with which an id starts.
        let size_and_time = |version: &Version| Some(version.id.as_ref()?.split_once('-')?.1.to_owned());
        let is_it = |file: &PathBuf| match file.symlink_metadata() {
            Ok(about) if version.id.is_some() => size_and_time(&left_out(&about)) == size_and_time(version),
            Ok(about) => self.store.read(file, &about, false).is_ok_and(|it| it.sha256 == version.sha256),
            Err(_) => false,
        };
        let all = disk::entries(self.folder.parent()?).into_iter().rev();
        all.map(|folder| folder.join(REMOVED).join(self.name(path))).find(is_it).map(Source::Move)
    }

    fn without_keys(&self, path: &Path) -> Option<Vec<u8>> {
        keys::hide(&self.store.config.keys, &disk::read_bytes(path, LARGE).ok().filter(|_| !path.is_symlink())?)
    }

    fn name(&self, path: &Path) -> PathBuf {
        path.strip_prefix(&self.store.root).map_or_else(
            |_| ["outside-the-project".as_ref()].into_iter().chain(path.iter().skip(1)).collect(),
            PathBuf::from,
        )
    }

    fn place(&self, part: &str, path: &Path) -> io::Result<PathBuf> {
        let place = self.folder.join(part).join(self.name(path));
        disk::create_private_dir(place.parent().unwrap_or(&place)).map(|()| place)
    }
}

/// Copies a file with its mode and time, or a link.
pub(crate) fn copy(from: &Path, to: &Path) -> io::Result<()> {
    let about = from.symlink_metadata()?;
    if about.is_symlink() {
        return std::os::unix::fs::symlink(from.read_link()?, to);
    }
    let (mut original, mut copy) = (disk::open_regular(from)?, File::create_new(to)?);
    io::copy(&mut original, &mut copy)?;
    copy.set_permissions(about.permissions())?;
    copy.set_times(FileTimes::new().set_modified(about.modified()?))
}
