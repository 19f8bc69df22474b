//! Lists the project's files that git does not ignore, and keeps the contents of those that have changed.
//!
//! It has its own walk so that each file costs one system call, relative to its open folder.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};
use std::{fs, io};

use parking_lot::Mutex;
use rhagent_config::{rebase, resolve};
use tokio_util::sync::CancellationToken;

use crate::change::Version;
use crate::index::{Entry, Index, Stamp, find};
use crate::rules::Rules;
use crate::store::{LARGEST_FILE, Store};

const MAX_FILES: usize = 300_000;
/// With fewer pieces of work than this, starting threads costs more than it saves.
const FEW: usize = 24;
/// With less than this to read again next time, writing the index would cost more.
const WORTH_SAVING: u64 = 1 << 20;

type Folder = (PathBuf, Rules);

pub(crate) struct Scan {
    pub index: Index,
    /// The files and folders that were passed over, `.git` among them.
    pub ignored: Vec<PathBuf>,
    /// How many bytes had to be read, counting a small file as a page.
    pub read: u64,
}

#[derive(Default)]
struct Listing {
    path: OsString,
    entries: Vec<Entry>,
    folders: Vec<Folder>,
    ignored: Vec<PathBuf>,
    /// The places in `entries` whose versions are not known yet.
    unread: Vec<usize>,
}

pub(crate) fn now_ns() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as u64
}

/// Scans the store's project, with the help of what the last scan found.
pub(crate) fn scan_project(store: &Store, cancel: &CancellationToken) -> io::Result<Scan> {
    let found = scan(store, &store.root, &Index::load(&store.index_file()), cancel)?;
    if found.read > WORTH_SAVING {
        let _ = found.index.save(&store.index_file());
    }
    Ok(found)
}

/// Scans the project or a copy of it, which is `at`. Either way, the paths found are the project's.
///
/// A file whose stamp is as in `known` is not read.
pub(crate) fn scan(store: &Store, at: &Path, known: &Index, cancel: &CancellationToken) -> io::Result<Scan> {
    let (root, paths, began) = (&store.root, &store.config.paths, now_ns());
    if std::env::home_dir().is_some_and(|home| resolve(&home).starts_with(root)) {
        return Err(io::Error::other("the project is your home folder, or holds it"));
    }
    let ours = [&paths.state, &paths.cache].map(|folder| resolve(folder));
    let (mut listings, mut level, mut count) = (Vec::new(), vec![(root.clone(), Rules::above(root))], 0);
    while !level.is_empty() {
        let mut found =
            in_parallel(level, |folder| list(store, &rebase(&folder.0, root, at), folder, known, &ours, began));
        level = found.iter_mut().flat_map(|listing| listing.folders.drain(..)).collect();
        count += found.iter().map(|listing| listing.entries.len()).sum::<usize>();
        listings.extend(found);
        if count > MAX_FILES {
            return Err(io::Error::other(format!("the project has over {MAX_FILES} files that git does not ignore")));
        }
    }
    let sizes = listings.iter().flat_map(|it| &it.entries).map(|entry| entry.stamp.size);
    let limit = store.config.settings.limits.snapshot_megabytes;
    if sizes.filter(|size| *size <= LARGEST_FILE).sum::<u64>() > limit.saturating_mul(1 << 20) {
        return Err(io::Error::other(format!("the project is over {limit} MB (snapshot_megabytes under [limits])")));
    }
    let keep = |listing: &mut Listing| {
        listing.unread.iter().try_fold(0, |read, place| {
            if cancel.is_cancelled() {
                return Err(io::Error::from(io::ErrorKind::Interrupted));
            }
            let entry = &mut listing.entries[*place];
            entry.version = store
                .look(&rebase(&Path::new(&listing.path).join(&entry.name), root, at), true)?
                .unwrap_or(Version::LEFT_OUT);
            Ok(read + entry.version.sha256.as_ref().map_or(0, |_| entry.stamp.size.max(4096)))
        })
    };
    let unread = listings.iter_mut().filter(|listing| !listing.unread.is_empty()).collect();
    let read = in_parallel(unread, keep).into_iter().sum::<io::Result<u64>>()?;
    let ignored = listings.iter_mut().flat_map(|listing| listing.ignored.drain(..)).collect();
    Ok(Scan { index: Index(listings.into_iter().map(|it| (it.path, it.entries)).collect()), ignored, read })
}

fn list(
    store: &Store,
    real: &Path,
    (folder, mut rules): Folder,
    known: &Index,
    ours: &[PathBuf],
    began: u64,
) -> Listing {
    let all = fs::read_dir(real).into_iter().flatten().flatten();
    let mut all: Vec<(OsString, fs::DirEntry)> = all.map(|entry| (entry.file_name(), entry)).collect();
    all.sort_unstable_by(|a, b| a.0.cmp(&b.0));
    // An outer repository's rules do not reach into an inner one.
    if all.iter().any(|(name, _)| name == ".git") {
        rules = Rules::of_repository(&folder, real);
    }
    if all.iter().any(|(name, _)| name == ".gitignore") {
        rules.add(&folder, &real.join(".gitignore"));
    }
    let (known, mut listing) = (known.0.get(folder.as_os_str()).map_or(&[][..], Vec::as_slice), Listing::default());
    let mut path = folder.join("-");
    for (name, entry) in all {
        path.set_file_name(&name);
        let Ok(about) = entry.metadata() else { continue };
        let is_folder = about.is_dir();
        let is_excluded = rules.exclude(&path, is_folder);
        let is_ignored = is_excluded && !rules.is_tracked(&path, &store.tracked);
        if is_ignored || name == ".git" || (is_folder && ours.contains(&path)) {
            listing.ignored.push(path.clone());
            continue;
        }
        let stamp = Stamp::of(&about);
        // Some file systems count in whole seconds, and the others in ticks of the clock.
        let tick = if stamp.changed_ns.is_multiple_of(1_000_000_000) { 2_000_000_000 } else { 20_000_000 };
        let version = match find(known, &name) {
            _ if is_folder => {
                listing.folders.push((path.clone(), rules.inside(is_excluded)));
                Version::of_folder(&about)
            }
            _ if !about.is_file() && !about.is_symlink() => continue,
            Some(old) if old.stamp == stamp && !old.is_recent => old.version.clone(),
            _ => {
                listing.unread.push(listing.entries.len());
                Version::LEFT_OUT
            }
        };
        listing.entries.push(Entry {
            name,
            stamp,
            is_recent: stamp.changed_ns.abs_diff(began) < tick || stamp.changed_ns > began,
            version,
        });
    }
    Listing { path: folder.into(), ..listing }
}

/// The results come in any order.
pub(crate) fn in_parallel<T: Send, R: Send>(items: Vec<T>, work: impl Fn(T) -> R + Sync) -> Vec<R> {
    let threads =
        if items.len() < FEW { 1 } else { std::thread::available_parallelism().map_or(1, usize::from).min(8) };
    let (queue, results) = (Mutex::new(items), Mutex::new(Vec::new()));
    let drain = || {
        let done: Vec<R> = std::iter::from_fn(|| queue.lock().pop()).map(&work).collect();
        results.lock().extend(done);
    };
    std::thread::scope(|scope| {
        (1..threads).for_each(|_| drop(std::thread::Builder::new().spawn_scoped(scope, drain)));
        drain();
    });
    results.into_inner()
}
