//! One project's kept file contents, each under its hash, in the state folder.
//!
//! The store is private, holds no key, and never takes more than half of the room that a disk has left.

use std::collections::BTreeMap;
use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use parking_lot::Mutex;
use rhagent_config::disk::{self, Access};
use rhagent_config::{Config, resolve};
use rhagent_core::project_key;
use ring::digest::{Context, SHA256, digest};

use crate::change::Version;
use crate::keys;

/// A larger file is kept only while the limit allows, and is in no patch.
pub(crate) const LARGE: u64 = 10 << 20;
/// The largest file that the file tools edit. A larger one is never read into memory.
const LARGEST_READ: u64 = 64 << 20;
/// What is left alone of a disk's room, unless the disk is small.
const RESERVE: u64 = 256 << 20;

/// The old contents of edited files that no store had room for. They serve until this process ends.
static IN_MEMORY: Mutex<BTreeMap<String, Vec<u8>>> = Mutex::new(BTreeMap::new());

pub struct Store {
    pub(crate) config: Arc<Config>,
    /// The project's top, as a real path.
    pub root: PathBuf,
    pub(crate) tracked: crate::rules::Tracked,
    pub(crate) folder: PathBuf,
    key_files: Vec<PathBuf>,
    /// The objects that this value wrote.
    pub(crate) added: Mutex<Vec<PathBuf>>,
}

/// Where the contents of a version can be had.
pub(crate) enum Source {
    Bytes(Vec<u8>),
    Copy(PathBuf),
    Move(PathBuf),
}

impl Store {
    pub fn new(config: Arc<Config>, root: &Path) -> Self {
        let folder = config.paths.state.join("snapshots").join(project_key(root));
        let key_files = config.keys.files.iter().map(|file| resolve(file)).collect();
        Self { root: root.into(), tracked: Default::default(), folder, key_files, config, added: Mutex::default() }
    }

    /// The most that one snapshot may hold.
    pub(crate) fn limit(&self) -> u64 {
        self.config.settings.limits.snapshot_megabytes.saturating_mul(1 << 20)
    }

    /// How many bytes may be written to the state folder now.
    pub(crate) fn room(&self) -> u64 {
        let Some(disk) = self.folder.ancestors().find_map(|folder| rustix::fs::statvfs(folder).ok()) else { return 0 };
        let [free, whole] = [disk.f_bavail, disk.f_blocks].map(|blocks| blocks.saturating_mul(disk.f_frsize));
        // Some file systems do not tell their size.
        if whole == 0 { u64::MAX } else { free.saturating_sub(RESERVE.min(whole / 20)) / 2 }
    }

    /// What is at `path` now. Behind a link, nothing is. With `keep`, its contents can be had later.
    pub fn look(&self, path: &Path, keep: bool) -> io::Result<Option<Version>> {
        self.look_for(path, keep, [])
    }

    /// Like [`look`](Self::look), but what is still one of the `expected` versions that were left out is not read.
    pub(crate) fn look_for<'a>(
        &self,
        path: &Path,
        keep: bool,
        expected: impl IntoIterator<Item = &'a Version>,
    ) -> io::Result<Option<Version>> {
        let about = match path.symlink_metadata() {
            Ok(about) if is_direct(path) => about,
            Err(error) if error.kind() == ErrorKind::PermissionDenied => return Ok(Some(Version::LEFT_OUT)),
            _ => return Ok(None),
        };
        let unread = left_out(&about);
        let is_too_large = about.len() > LARGE && keep && about.len() > self.room();
        if is_too_large
            || about.len() > self.limit().max(LARGEST_READ)
            || expected.into_iter().any(|it| it.id == unread.id)
        {
            return Ok(Some(unread));
        }
        self.read(path, &about, keep).map(Some)
    }

    /// Keeps what is at `path` for an edit's sake, even on a full disk.
    pub(crate) fn keep(&self, path: &Path) -> Option<Version> {
        self.look(path, true).unwrap_or_else(|_| {
            let version = self.look(path, false).ok()??;
            IN_MEMORY.lock().extend(version.sha256.clone().zip(disk::read_bytes(path, LARGEST_READ).ok()));
            Some(version)
        })
    }

    /// Whether agents may not read it.
    pub(crate) fn is_secret(&self, path: &Path) -> bool {
        self.key_files.iter().any(|file| file == path) || self.config.deny_read.matches(path, &self.root)
    }

    /// It fails only if the store cannot be written.
    pub(crate) fn read(&self, path: &Path, about: &Metadata, keep: bool) -> io::Result<Version> {
        let bytes = if about.is_dir() {
            return Ok(folder(about));
        } else if self.is_secret(path) {
            None
        } else if about.is_symlink() {
            fs::read_link(path).ok().map(|target| target.into_os_string().into_vec())
        } else if about.len() > LARGEST_READ {
            return Ok(self
                .read_in_pieces(path, keep)?
                .map_or_else(|| left_out(about), |it| Version::new(about.mode(), it)));
        } else {
            disk::read_bytes(path, LARGEST_READ).ok()
        };
        bytes.map_or_else(|| Ok(left_out(about)), |bytes| self.version_of(&bytes, about.mode(), keep))
    }

    pub fn version_of(&self, bytes: &[u8], mode: u32, keep: bool) -> io::Result<Version> {
        let hash = hex::encode(digest(&SHA256, bytes));
        if keep && self.renew(&hash).is_err() {
            let hidden = keys::hide(&self.config.keys, bytes);
            disk::write_atomic(&self.object(&hash), hidden.as_deref().unwrap_or(bytes), Access::Private)?;
            self.added.lock().push(self.object(&hash));
        }
        Ok(Version::new(mode, hash))
    }

    /// The hash of a file of any size, unless it cannot be read or holds a key.
    fn read_in_pieces(&self, path: &Path, keep: bool) -> io::Result<Option<String>> {
        let Some(hash) = self.pour(path, &mut io::sink()).ok().flatten() else { return Ok(None) };
        if !keep || self.renew(&hash).is_ok() {
            return Ok(Some(hash));
        }
        disk::create_private_dir(&self.object(""))?;
        let mut draft = tempfile::Builder::new().prefix(disk::DRAFT).tempfile_in(self.object(""))?;
        // It may have changed since it was first read.
        let Some(hash) = self.pour(path, &mut draft)? else { return Ok(None) };
        draft.persist(self.object(&hash))?;
        self.added.lock().push(self.object(&hash));
        Ok(Some(hash))
    }

    fn pour(&self, path: &Path, into: &mut dyn Write) -> io::Result<Option<String>> {
        let (mut file, mut hash, mut window) = (disk::open_regular(path)?, Context::new(&SHA256), Vec::new());
        loop {
            // A key may lie across two pieces.
            window.drain(..window.len().saturating_sub(8 << 10));
            let start = window.len();
            if (&mut file).take(1 << 20).read_to_end(&mut window)? == 0 {
                return Ok(Some(hex::encode(hash.finish())));
            } else if self.config.keys.is_in(&window) {
                return Ok(None);
            }
            hash.update(&window[start..]);
            into.write_all(&window[start..])?;
        }
    }

    /// The contents of a version that is small enough to read.
    pub fn contents(&self, version: &Version) -> io::Result<Vec<u8>> {
        match self.source(version) {
            Some(Source::Bytes(bytes)) => Ok(bytes),
            _ => Err(ErrorKind::NotFound.into()),
        }
    }

    /// The hash is checked, since nothing is synced to disk and a power cut can leave an object empty.
    pub(crate) fn source(&self, version: &Version) -> Option<Source> {
        let hash = version.sha256.as_ref().filter(|hash| hash.bytes().all(|it| it.is_ascii_hexdigit()))?;
        let object = self.object(hash);
        if object.metadata().is_ok_and(|about| about.len() > LARGEST_READ) {
            return (self.read_in_pieces(&object, false).ok()?.as_ref() == Some(hash)).then_some(Source::Copy(object));
        }
        let stored = fs::read(object).ok().or_else(|| IN_MEMORY.lock().get(hash).cloned())?;
        let if_whole = |bytes: Vec<u8>| (hex::encode(digest(&SHA256, &bytes)) == *hash).then_some(Source::Bytes(bytes));
        keys::reveal(&self.config.keys, &stored).and_then(if_whole).or_else(|| if_whole(stored))
    }

    /// Restarts the time for which an object is kept. Gives its size.
    pub(crate) fn renew(&self, hash: &str) -> io::Result<u64> {
        let object = File::open(self.object(hash))?;
        object.set_modified(SystemTime::now())?;
        Ok(object.metadata()?.len())
    }

    pub(crate) fn object(&self, hash: &str) -> PathBuf {
        self.folder.join("objects").join(hash)
    }
}

pub(crate) fn folder(about: &Metadata) -> Version {
    Version { mode: about.mode(), sha256: None, id: None }
}

/// The version of a file or folder whose contents are not looked at. Inodes are used again, so its id has a time too.
pub(crate) fn left_out(about: &Metadata) -> Version {
    let born = about.created().ok().filter(|_| about.is_dir());
    let time = born.or(about.modified().ok()).and_then(|time| time.duration_since(UNIX_EPOCH).ok()).unwrap_or_default();
    let id = format!("{}-{}-{}", about.ino(), if about.is_dir() { 0 } else { about.len() }, time.as_nanos());
    Version { mode: about.mode(), sha256: None, id: Some(id) }
}

/// Whether no link would lead a write elsewhere.
pub(crate) fn is_direct(path: &Path) -> bool {
    let nearest = path.ancestors().skip(1).find(|folder| folder.symlink_metadata().is_ok());
    nearest.is_some_and(|folder| folder.is_dir() && folder.canonicalize().is_ok_and(|real| real == folder))
}
