//! Lists the project's files, and keeps the contents of those that have changed.
//!
//! It has its own walk so that each file costs one system call, and a folder that has not changed is not read at all.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use parking_lot::Mutex;
use rhagent_config::{rebase, resolve};
use tokio_util::sync::CancellationToken;

use crate::change::repository_of;
use crate::index::{Entry, Index, Stamp, find};
use crate::rules::Rules;
use crate::store::{self, LARGE, Store, left_out};

const MAX_FILES: usize = 300_000;
/// An ignored folder with more than this in it would slow every turn.
const MAX_IGNORED: usize = 50_000;
/// Tools put these in the folders that they generate.
const MARKS: [&str; 3] = ["CACHEDIR.TAG", "pyvenv.cfg", "CMakeCache.txt"];
/// With fewer pieces of work than this, starting threads costs more than it saves.
const FEW: usize = 24;
/// With less than this to read again next time, writing the index would cost more.
pub(crate) const WORTH_SAVING: u64 = 1 << 20;
const PAGE: u64 = 4096;

/// What this process writes its results to.
static OWN_OUTPUT: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// Keeps a file or folder that this process adds to, such as a journal, out of its snapshots and workspaces.
pub fn leave_out(path: &Path) {
    OWN_OUTPUT.lock().push(resolve(&std::path::absolute(path).unwrap_or_default()));
}

/// What a scan is for.
#[derive(Clone, Copy)]
pub(crate) enum Purpose<'a> {
    /// A workspace, which goes by what git counts.
    Copy,
    /// The start of a turn. It takes in ignored and large files too, but no generated folder.
    Before,
    /// The end of a turn. It leaves out what the start left out, by these ids, and no size makes it fail.
    After(&'a HashSet<&'a String>),
}

pub(crate) struct Scan {
    pub index: Index,
    /// For a copy, the files and folders that were passed over, `.git` among them.
    pub ignored: Vec<PathBuf>,
    /// What is too large to be kept, and not generated.
    pub uncovered: Vec<PathBuf>,
    /// How many bytes had to be read, counting a small file or a folder as a page.
    pub read: u64,
}

struct Folder {
    path: PathBuf,
    rules: Rules,
    /// It has the names that it had.
    is_same: bool,
}

#[derive(Default)]
struct Listing {
    path: OsString,
    entries: Arc<Vec<Entry>>,
    folders: Vec<Folder>,
    ignored: Vec<PathBuf>,
    uncovered: Vec<PathBuf>,
    /// The places in `entries` whose versions are not known yet.
    unread: Vec<usize>,
    read: u64,
}

struct Scanner<'a> {
    store: &'a Store,
    at: &'a Path,
    known: &'a Index,
    purpose: Purpose<'a>,
    ours: Vec<PathBuf>,
    began: u64,
}

pub(crate) fn now_ns() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as u64
}

/// The folders and files that belong to this program, and never to a project.
pub(crate) fn ours(store: &Store) -> Vec<PathBuf> {
    let streams = ["/proc/self/fd/1", "/proc/self/fd/2"].into_iter().filter_map(|it| fs::read_link(it).ok());
    let folders = [&store.config.paths.state, &store.config.paths.cache].map(|folder| resolve(folder));
    streams.chain(folders).chain(OWN_OUTPUT.lock().clone()).filter(|path| path.starts_with(&store.root)).collect()
}

/// Scans the project or a copy of it, which is `at`. Either way, the paths found are the project's.
///
/// A file whose stamp is as in `known` is not read.
pub(crate) fn scan(
    store: &Store,
    at: &Path,
    known: &Index,
    purpose: Purpose,
    cancel: &CancellationToken,
) -> io::Result<Scan> {
    if std::env::home_dir().is_some_and(|home| resolve(&home).starts_with(&store.root)) {
        return Err(io::Error::other("the project is your home folder, or holds it"));
    }
    let scanner = Scanner { store, at, known, purpose, ours: ours(store), began: now_ns() };
    let top = Folder { path: store.root.clone(), rules: Rules::above(&store.root), is_same: false };
    let (mut listings, mut level, mut count) = (Vec::new(), vec![top], 0);
    while !level.is_empty() {
        let mut found = in_parallel(level, |folder| scanner.list(folder));
        level = found.iter_mut().flat_map(|listing| listing.folders.drain(..)).collect();
        count += found.iter().map(|listing| listing.entries.iter().filter(|it| !it.is_ignored).count()).sum::<usize>();
        listings.extend(found);
        if count > MAX_FILES && !matches!(purpose, Purpose::After(_)) {
            return Err(io::Error::other(format!("the project has over {MAX_FILES} files that git does not ignore")));
        }
    }
    scanner.choose(&mut listings)?;
    let earlier = store.added.lock().len();
    let unread = listings.iter_mut().filter(|listing| !listing.unread.is_empty()).collect();
    if let Err(error) =
        in_parallel(unread, |listing| scanner.read(listing, cancel)).into_iter().collect::<io::Result<()>>()
    {
        store.added.lock().drain(earlier..).filter(|_| !cancel.is_cancelled()).for_each(|it| drop(fs::remove_file(it)));
        return Err(io::Error::new(error.kind(), format!("its files cannot be copied to the state folder: {error}")));
    }
    let mut scan = Scan { index: Index::default(), ignored: Vec::new(), uncovered: Vec::new(), read: 0 };
    for listing in listings {
        scan.index.0.insert(listing.path, listing.entries);
        scan.ignored.extend(listing.ignored);
        scan.uncovered.extend(listing.uncovered);
        scan.read += listing.read;
    }
    scan.uncovered.sort();
    Ok(scan)
}

/// Whether an ignored folder can be made again.
pub(crate) fn is_generated(store: &Store, real: &Path) -> bool {
    let names = &store.config.settings.snapshots.generated_folders;
    names.iter().any(|name| real.ends_with(name)) || MARKS.iter().any(|mark| real.join(mark).exists())
}

impl Scanner<'_> {
    fn list(&self, Folder { path: folder, mut rules, is_same }: Folder) -> Listing {
        let real = rebase(&folder, &self.store.root, self.at);
        let known = self.known.0.get(folder.as_os_str()).cloned().unwrap_or_default();
        let is_same = is_same && !matches!(self.purpose, Purpose::Copy) && is_untouched(&real, &known);
        let all = (!is_same).then(|| fs::read_dir(&real).ok()).flatten().into_iter().flatten().flatten();
        let mut all: Vec<(OsString, fs::DirEntry)> = all.map(|entry| (entry.file_name(), entry)).collect();
        all.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        let has = |name: &str| {
            if is_same { find(&known, name.as_ref()).is_some() } else { all.iter().any(|it| it.0 == name) }
        };
        // An outer repository's rules do not reach into an inner one, though all in it may be ignored.
        if has(".git") {
            rules = Rules::of_repository(&folder, &real)
                .inside(rules.is_excluded && !matches!(self.purpose, Purpose::Copy));
        }
        if has(".gitignore") {
            rules.add(&folder, &real.join(".gitignore"));
        }
        let mut listing = Listing { path: folder.clone().into(), ..Listing::default() };
        if is_same {
            for path in known.iter().filter(|it| it.version.is_folder()).map(|it| folder.join(&it.name)) {
                let is_excluded = path.ends_with(".git") || rules.exclude(&path, true);
                listing.folders.push(Folder { path, rules: rules.inside(is_excluded), is_same });
            }
            return Listing { entries: known, ..listing };
        }
        for (name, entry) in all {
            if let Ok(about) = entry.metadata() {
                self.add(&mut listing, &rules, find(&known, &name), name, &about);
            }
        }
        Listing { read: PAGE, ..listing }
    }

    fn add(&self, listing: &mut Listing, rules: &Rules, old: Option<&Entry>, name: OsString, about: &fs::Metadata) {
        let (path, stamp) = (Path::new(&listing.path).join(&name), Stamp::of(about));
        let is_excluded = name == ".git" || rules.exclude(&path, about.is_dir());
        let is_ignored = is_excluded && (name == ".git" || !rules.is_tracked(&path, &self.store.tracked));
        if self.ours.contains(&path) || (is_ignored && matches!(self.purpose, Purpose::Copy)) {
            return listing.ignored.push(path);
        }
        let same = old.filter(|old| old.stamp == stamp && !old.is_recent);
        let was_left_out =
            || matches!(self.purpose, Purpose::After(ids) if left_out(about).id.is_some_and(|id| ids.contains(&id)));
        let version = match same {
            _ if about.is_dir() && (was_left_out() || self.passes_over(listing, &path, rules, old, is_ignored)) => {
                left_out(about)
            }
            _ if about.is_dir() => {
                let is_same = same.is_some_and(|old| !old.version.is_left_out());
                listing.folders.push(Folder { path, rules: rules.inside(is_excluded), is_same });
                store::folder(about)
            }
            _ if !about.is_file() && !about.is_symlink() => return,
            Some(old) if !old.version.is_left_out() || !matches!(self.purpose, Purpose::Before) => old.version.clone(),
            _ => {
                listing.unread.extend((!was_left_out()).then_some(listing.entries.len()));
                left_out(about)
            }
        };
        // Some file systems count in whole seconds, and the others in ticks of the clock.
        let tick = if stamp.changed_ns.is_multiple_of(1_000_000_000) { 2_000_000_000 } else { 20_000_000 };
        let is_recent = stamp.changed_ns.saturating_add(tick) > self.began;
        Arc::make_mut(&mut listing.entries).push(Entry { name, stamp, is_recent, is_ignored, version });
    }

    /// Whether a snapshot leaves a folder's contents out.
    fn passes_over(
        &self,
        listing: &mut Listing,
        path: &Path,
        rules: &Rules,
        old: Option<&Entry>,
        is_ignored: bool,
    ) -> bool {
        let was_scanned = old.is_some_and(|old| old.version.is_folder() && !old.version.is_left_out());
        if !is_ignored || (was_scanned && matches!(self.purpose, Purpose::After(_))) {
            return false;
        } else if path == self.store.root.join(".git")
            || (repository_of(path).is_none() && is_generated(self.store, path))
        {
            return true;
        }
        let is_huge = !rules.is_excluded && !self.holds_at_most(path, &mut { MAX_IGNORED });
        listing.uncovered.extend(is_huge.then(|| path.into()));
        is_huge
    }

    fn holds_at_most(&self, folder: &Path, left: &mut usize) -> bool {
        fs::read_dir(folder).into_iter().flatten().flatten().all(|entry| {
            *left = left.saturating_sub(1);
            let is_scanned = entry.file_type().is_ok_and(|it| it.is_dir()) && !is_generated(self.store, &entry.path());
            *left > 0 && (!is_scanned || self.holds_at_most(&entry.path(), left))
        })
    }

    /// Leaves in `unread` what there is room for. Ignored and large files come last, and the smallest of them first.
    fn choose(&self, listings: &mut [Listing]) -> io::Result<()> {
        let (limit, mut room) = (self.store.limit(), self.store.room());
        let all = || listings.iter().flat_map(|listing| listing.entries.iter()).filter(|it| !it.version.is_folder());
        let needed: u64 = all().filter(|it| self.is_needed(it)).map(|it| it.stamp.size).sum();
        let kept: u64 =
            all().filter(|it| !self.is_needed(it) && !it.version.is_left_out()).map(|it| it.stamp.size).sum();
        if needed > limit {
            return Err(io::Error::other(format!(
                "the project is over {} MB (snapshot_megabytes under [limits])",
                limit >> 20
            )));
        }
        let mut allowance =
            if matches!(self.purpose, Purpose::After(_)) { limit } else { limit.saturating_sub(needed + kept) };
        let mut unread = Vec::new();
        for (number, listing) in listings.iter_mut().enumerate() {
            for place in std::mem::take(&mut listing.unread) {
                let entry = &listing.entries[place];
                unread.push((!self.is_needed(entry), entry.stamp.size, number, place));
            }
        }
        unread.sort_unstable();
        for (is_optional, size, number, place) in unread {
            let listing = &mut listings[number];
            if size.max(PAGE) <= room && !(is_optional && (size > allowance || matches!(self.purpose, Purpose::Copy))) {
                (room, allowance) = (room - size.max(PAGE), allowance - if is_optional { size } else { 0 });
                listing.unread.push(place);
            } else if is_optional {
                listing.uncovered.push(Path::new(&listing.path).join(&listing.entries[place].name));
            } else {
                return Err(io::Error::new(io::ErrorKind::StorageFull, "the state folder's disk has too little room"));
            }
        }
        Ok(())
    }

    /// Whether the scan fails without it.
    fn is_needed(&self, entry: &Entry) -> bool {
        !entry.is_ignored && entry.stamp.size <= LARGE && !matches!(self.purpose, Purpose::After(_))
    }

    fn read(&self, listing: &mut Listing, cancel: &CancellationToken) -> io::Result<()> {
        for place in &listing.unread {
            let entry = &mut Arc::make_mut(&mut listing.entries)[*place];
            let path = Path::new(&listing.path).join(&entry.name);
            let real = rebase(&path, &self.store.root, self.at);
            if cancel.is_cancelled() {
                return Err(io::ErrorKind::Interrupted.into());
            }
            let Ok(about) = real.symlink_metadata() else { continue };
            match self.store.read(&real, &about, true) {
                Ok(version) => entry.version = version,
                Err(error) if self.is_needed(entry) => return Err(error),
                Err(_) => listing.uncovered.push(path),
            }
            listing.read += entry.version.sha256.as_ref().map_or(0, |_| entry.stamp.size.max(PAGE));
        }
        Ok(())
    }
}

/// Whether all that a folder held was kept, and is as it was.
fn is_untouched(folder: &Path, entries: &[Entry]) -> bool {
    let Ok(folder) = File::open(folder) else { return false };
    entries
        .iter()
        .all(|it| !it.is_recent && !it.version.is_left_out() && Stamp::within(&folder, &it.name) == Some(it.stamp))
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
