//! One project's kept file contents, each under its hash, in the state folder.
//!
//! Keys are never kept. The store is private, bounded and cleared with age.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use rhagent_config::disk::{self, Access};
use rhagent_config::{Config, resolve};
use rhagent_core::text::sha256;

use crate::change::Version;
use crate::index::Index;
use crate::keys;

pub(crate) const LARGEST_FILE: u64 = 10 << 20;
const DAY: Duration = Duration::from_secs(24 * 60 * 60);
const DAYS_KEPT: u32 = 30;
/// The most that versions which are no longer in the project may take.
const MAX_HISTORY: u64 = 512 << 20;
/// How much is added between two sweeps on one day.
const SWEEP_AFTER: u64 = 64 << 20;

pub struct Store {
    pub(crate) config: Arc<Config>,
    /// The project's top, as a real path.
    pub root: PathBuf,
    pub(crate) tracked: crate::rules::Tracked,
    folder: PathBuf,
    key_files: Vec<PathBuf>,
    added: std::sync::atomic::AtomicU64,
}

impl Store {
    pub fn new(config: Arc<Config>, root: &Path) -> Self {
        let folder = config.paths.state.join("snapshots").join(&sha256(root.as_os_str().as_encoded_bytes())[..32]);
        let key_files = config.keys.files.iter().map(|file| resolve(file)).collect();
        Self { root: root.into(), tracked: Default::default(), folder, key_files, config, added: 0.into() }
    }

    pub(crate) fn index_file(&self) -> PathBuf {
        self.folder.join("index")
    }

    /// What is at `path` now. With `keep`, its contents can be had later.
    pub fn look(&self, path: &Path, keep: bool) -> io::Result<Option<Version>> {
        match path.symlink_metadata() {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
            Err(_) => Ok(Some(Version::LEFT_OUT)),
            Ok(about) => self.read(path, &about, keep).map(Some),
        }
    }

    /// Whether agents may not read it.
    pub(crate) fn is_secret(&self, path: &Path) -> bool {
        self.key_files.iter().any(|file| file == path) || self.config.deny_read.matches(path, &self.root)
    }

    /// It fails only if the store cannot be written.
    pub(crate) fn read(&self, path: &Path, about: &Metadata, keep: bool) -> io::Result<Version> {
        let bytes = if about.is_dir() {
            return Ok(Version::of_folder(about));
        } else if about.len() > LARGEST_FILE || self.is_secret(path) {
            None
        } else if about.is_symlink() {
            fs::read_link(path).ok().map(|target| target.into_os_string().into_vec())
        } else {
            disk::read_bytes(path, LARGEST_FILE).ok()
        };
        bytes.map_or(Ok(Version::LEFT_OUT), |bytes| self.version_of(&bytes, about.mode(), keep))
    }

    pub fn version_of(&self, bytes: &[u8], mode: u32, keep: bool) -> io::Result<Version> {
        let hash = sha256(bytes);
        if keep && self.renew(&hash).is_err() {
            disk::write_atomic(&self.object(&hash), &keys::hide(&self.config.keys, bytes), Access::Private)?;
            self.added.fetch_add(bytes.len() as u64, std::sync::atomic::Ordering::Relaxed);
        }
        Ok(Version { mode, sha256: Some(hash) })
    }

    pub fn contents(&self, version: &Version) -> io::Result<Vec<u8>> {
        let hash =
            version.sha256.as_ref().filter(|hash| hash.len() == 64 && hash.is_ascii()).ok_or(ErrorKind::NotFound)?;
        // Nothing is synced to disk, so a power cut can leave an object empty.
        let bytes = keys::reveal(&self.config.keys, &fs::read(self.object(hash))?);
        if sha256(&bytes) == *hash { Ok(bytes) } else { Err(ErrorKind::NotFound.into()) }
    }

    /// Restarts the time for which an object is kept.
    pub(crate) fn renew(&self, hash: &str) -> io::Result<()> {
        File::open(self.object(hash))?.set_modified(SystemTime::now())
    }

    fn object(&self, hash: &str) -> PathBuf {
        self.folder.join("objects").join(hash)
    }

    /// Clears out old versions here, and the stores of projects that have not been worked in. It does so once a day.
    pub(crate) fn sweep_if_due(&self) {
        let (mark, age) = (self.folder.join("swept"), |about: Metadata| about.modified().ok()?.elapsed().ok());
        let age_of = |path: &Path| path.metadata().ok().and_then(age);
        let (last, added) = (age_of(&mark), self.added.load(std::sync::atomic::Ordering::Relaxed));
        if (last.is_some_and(|age| age < DAY) && added < SWEEP_AFTER) || fs::write(&mark, "").is_err() {
            return;
        }
        for other in disk::entries(self.folder.parent().unwrap_or(&self.folder)) {
            if age_of(&other.join("swept")).or(age_of(&other)).is_some_and(|age| age > DAY * DAYS_KEPT) {
                let _ = fs::remove_file(other.join("index"));
                let _ = fs::remove_dir_all(other);
            }
        }
        if last.is_none() {
            return;
        }
        let index = Index::load(&self.index_file());
        let current = index.hashes();
        let describe = |entry: fs::DirEntry| {
            let about = entry.metadata().ok()?;
            Some((age(about.clone()).unwrap_or_default(), about.len().max(4096), entry.path()))
        };
        let all = fs::read_dir(self.folder.join("objects")).into_iter().flatten().flatten();
        let past = all.filter(|entry| !current.contains(&*entry.file_name().to_string_lossy()));
        let (mut past, mut total): (Vec<_>, u64) = (past.filter_map(describe).collect(), 0);
        past.sort();
        for (age, size, file) in past {
            total += size;
            if age > DAY * DAYS_KEPT || total > MAX_HISTORY {
                let _ = fs::remove_file(file);
            }
        }
    }
}
