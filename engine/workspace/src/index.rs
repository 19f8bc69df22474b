//! What a scan found. Its file is only a cache, which spares the next scan from reading files that have not changed.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fs::{File, Metadata};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rhagent_config::disk::{self, Access};

use crate::change::Version;

/// A file that starts otherwise is taken to be empty.
const HEADER: &[u8] = b"rhagent index 1\n";
/// An entry's flags.
const RECENT: u64 = 1;
const IGNORED: u64 = 2;
const HAS_ID: u64 = 4;

/// What changes whenever a file does.
#[derive(Clone, Copy, PartialEq, Default)]
pub(crate) struct Stamp {
    pub changed_ns: u64,
    /// In a copy this is the original's, so it shows a write even within the tick in which the copy was made.
    pub modified_ns: u64,
    pub size: u64,
    pub inode: u64,
}

impl Stamp {
    pub fn of(about: &Metadata) -> Self {
        let (changed_ns, modified_ns) = (ns(about.ctime(), about.ctime_nsec()), ns(about.mtime(), about.mtime_nsec()));
        Self { changed_ns, modified_ns, size: about.len(), inode: about.ino() }
    }

    pub fn at(path: &Path) -> Option<Self> {
        path.symlink_metadata().ok().as_ref().map(Self::of)
    }

    /// Of a name in an open folder, which spares the kernel the walk to it.
    pub fn within(folder: &File, name: &OsStr) -> Option<Self> {
        let it = rustix::fs::statat(folder, name, rustix::fs::AtFlags::SYMLINK_NOFOLLOW).ok()?;
        let (changed_ns, modified_ns) =
            (ns(it.st_ctime as _, it.st_ctime_nsec as _), ns(it.st_mtime as _, it.st_mtime_nsec as _));
        Some(Self { changed_ns, modified_ns, size: it.st_size as _, inode: it.st_ino as _ })
    }
}

fn ns(seconds: i64, rest: i64) -> u64 {
    (seconds as u64).wrapping_mul(1_000_000_000).wrapping_add(rest as u64)
}

#[derive(Clone)]
pub(crate) struct Entry {
    pub name: OsString,
    pub stamp: Stamp,
    /// It changed so near to the scan that a second change could have the same stamp.
    pub is_recent: bool,
    /// Git ignores it, so it is kept only while the limit allows.
    pub is_ignored: bool,
    pub version: Version,
}

/// The entries of each folder in order of name, by the folder's absolute path. Scans share those that are the same.
#[derive(Default, Clone)]
pub(crate) struct Index(pub HashMap<OsString, Arc<Vec<Entry>>>);

pub(crate) fn find<'a>(entries: &'a [Entry], name: &OsStr) -> Option<&'a Entry> {
    entries.binary_search_by(|entry| (*entry.name).cmp(name)).ok().map(|at| &entries[at])
}

impl Index {
    pub fn get(&self, path: &Path) -> Option<&Entry> {
        find(self.0.get(path.parent()?.as_os_str())?, path.file_name()?)
    }

    /// Each path whose entry is not the same in `later`, with the two entries.
    pub fn differences<'a>(&'a self, later: &'a Self) -> Vec<(PathBuf, Option<&'a Entry>, Option<&'a Entry>)> {
        let mut differing = Vec::new();
        for folder in self.folders_unlike(later) {
            let [old, new] = [self, later].map(|index| index.0.get(folder).map_or(&[][..], |it| it.as_slice()));
            let added = new.iter().filter(|it| find(old, &it.name).is_none());
            for name in old.iter().chain(added).map(|entry| &entry.name) {
                let (old, new) = (find(old, name), find(new, name));
                let is_same = |(old, new): (&Entry, &Entry)| {
                    new.version == old.version && (new.stamp == old.stamp || old.version != Version::LEFT_OUT)
                };
                differing
                    .extend((!old.zip(new).is_some_and(is_same)).then(|| (Path::new(folder).join(name), old, new)));
            }
        }
        differing
    }

    /// What turns it into `later` when laid over it.
    pub fn newer_in(&self, later: &Self) -> Self {
        let entries = |folder: &OsString| (folder.clone(), later.0.get(folder).cloned().unwrap_or_default());
        Self(self.folders_unlike(later).map(entries).collect())
    }

    fn folders_unlike<'a>(&'a self, later: &'a Self) -> impl Iterator<Item = &'a OsString> {
        let changed =
            self.0.iter().filter(|(folder, old)| !later.0.get(*folder).is_some_and(|new| Arc::ptr_eq(old, new)));
        changed.map(|(folder, _)| folder).chain(later.0.keys().filter(|folder| !self.0.contains_key(*folder)))
    }

    pub fn entries(&self) -> impl Iterator<Item = (&Path, &Entry)> {
        self.0.iter().flat_map(|(folder, entries)| entries.iter().map(move |entry| (Path::new(folder), entry)))
    }

    pub fn hashes(&self) -> impl Iterator<Item = &str> {
        self.entries().filter_map(|(_, entry)| entry.version.sha256.as_deref())
    }

    pub fn load(file: &Path) -> Self {
        std::fs::read(file).ok().and_then(|bytes| Self::parse(bytes.strip_prefix(HEADER)?)).unwrap_or_default()
    }

    fn parse(mut bytes: &[u8]) -> Option<Self> {
        fn number(bytes: &mut &[u8]) -> Option<u64> {
            Some(u64::from_le_bytes(bytes.split_off(..8)?.try_into().ok()?))
        }
        fn text<'a>(bytes: &mut &'a [u8]) -> Option<&'a OsStr> {
            bytes.split_off(..=memchr::memchr(0, bytes)?)?.split_last().map(|(_, text)| OsStr::from_bytes(text))
        }
        let (mut index, bytes) = (Self::default(), &mut bytes);
        while !bytes.is_empty() {
            let (folder, count) = (text(bytes)?, number(bytes)?);
            let entry = |_| {
                let (name, hash) = (text(bytes)?.into(), text(bytes)?.to_str()?);
                let [changed_ns, modified_ns, size, inode, mode, flags] = [(); 6].map(|()| number(bytes));
                let stamp = Stamp { changed_ns: changed_ns?, modified_ns: modified_ns?, size: size?, inode: inode? };
                let (flags, text) = (flags?, (!hash.is_empty()).then(|| hash.into()));
                let (sha256, id) = if flags & HAS_ID == 0 { (text, None) } else { (None, text) };
                let version = Version { mode: mode? as u32, sha256, id };
                Some(Entry { name, stamp, is_recent: flags & RECENT != 0, is_ignored: flags & IGNORED != 0, version })
            };
            index.0.insert(folder.into(), Arc::new((0..count).map(entry).collect::<Option<_>>()?));
        }
        Some(index)
    }

    pub fn save(&self, file: &Path) -> io::Result<()> {
        let mut bytes = HEADER.to_vec();
        for (folder, entries) in &self.0 {
            bytes.extend([folder.as_bytes(), b"\0", &(entries.len() as u64).to_le_bytes()].concat());
            for Entry { name, stamp, version, is_recent, is_ignored } in entries.iter() {
                let hash = version.sha256.as_deref().or(version.id.as_deref()).unwrap_or_default();
                let flags = u64::from(*is_recent) * RECENT
                    + u64::from(*is_ignored) * IGNORED
                    + u64::from(version.id.is_some()) * HAS_ID;
                bytes.extend([name.as_bytes(), b"\0", hash.as_bytes(), b"\0"].concat());
                let Stamp { changed_ns, modified_ns, size, inode } = *stamp;
                let numbers = [changed_ns, modified_ns, size, inode, version.mode.into(), flags];
                bytes.extend(numbers.into_iter().flat_map(u64::to_le_bytes));
            }
        }
        disk::write_atomic(file, &bytes, Access::Private)
    }
}
