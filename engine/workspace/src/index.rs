//! What a scan found. Its file is only a cache, which spares the next scan from reading files that have not changed.

use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::fs::Metadata;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rhagent_config::disk::{self, Access};

use crate::change::Version;

/// A file that starts otherwise is taken to be empty.
const HEADER: &[u8] = b"rhagent index 1\n";

/// What changes whenever a file does.
#[derive(Clone, Copy, PartialEq, Default)]
pub(crate) struct Stamp {
    pub changed_ns: u64,
    /// In a copy this is the original's, so it shows a write even within the tick in which the copy was made.
    modified_ns: u64,
    pub size: u64,
    pub inode: u64,
}

impl Stamp {
    pub fn of(about: &Metadata) -> Self {
        let ns = |seconds: i64, rest: i64| (seconds as u64).wrapping_mul(1_000_000_000).wrapping_add(rest as u64);
        let (changed_ns, modified_ns) = (ns(about.ctime(), about.ctime_nsec()), ns(about.mtime(), about.mtime_nsec()));
        Self { changed_ns, modified_ns, size: about.len(), inode: about.ino() }
    }
}

#[derive(Clone)]
pub(crate) struct Entry {
    pub name: OsString,
    pub stamp: Stamp,
    /// It changed so near to the scan that a second change could have the same stamp.
    pub is_recent: bool,
    pub version: Version,
}

/// The entries of each folder in order of name, by the folder's absolute path.
#[derive(Default, Clone)]
pub(crate) struct Index(pub HashMap<OsString, Vec<Entry>>);

pub(crate) fn find<'a>(entries: &'a [Entry], name: &OsStr) -> Option<&'a Entry> {
    entries.binary_search_by(|entry| (*entry.name).cmp(name)).ok().map(|at| &entries[at])
}

impl Index {
    pub fn get(&self, path: &Path) -> Option<&Entry> {
        find(self.0.get(path.parent()?.as_os_str())?, path.file_name()?)
    }

    /// Each path whose entry is not the same in `later`, with the two entries.
    pub fn differences<'a>(&'a self, later: &'a Self) -> Vec<(PathBuf, Option<&'a Entry>, Option<&'a Entry>)> {
        let counterpart = |entries: &'a [Entry], at: usize, name: &OsStr| {
            entries.get(at).filter(|entry| entry.name == name).or_else(|| find(entries, name))
        };
        let mut differing = Vec::new();
        for (folder, entries) in &self.0 {
            let others = later.0.get(folder).map_or(&[][..], Vec::as_slice);
            for (at, old) in entries.iter().enumerate() {
                let new = counterpart(others, at, &old.name);
                if !new.is_some_and(|new| {
                    new.version == old.version && (new.stamp == old.stamp || !old.version.is_left_out())
                }) {
                    differing.push((Path::new(folder).join(&old.name), Some(old), new));
                }
            }
        }
        for (folder, entries) in &later.0 {
            let others = self.0.get(folder).map_or(&[][..], Vec::as_slice);
            let added = entries.iter().enumerate().filter(|(at, new)| counterpart(others, *at, &new.name).is_none());
            differing.extend(added.map(|(_, new)| (Path::new(folder).join(&new.name), None, Some(new))));
        }
        differing
    }

    /// Whether a kept file had this inode, and is no longer where it was.
    pub fn has_moved(&self, inode: u64) -> bool {
        self.0.iter().any(|(folder, entries)| {
            let mut same = entries.iter().filter(|it| it.stamp.inode == inode && !it.version.is_left_out());
            same.any(|it| !Path::new(folder).join(&it.name).symlink_metadata().is_ok_and(|now| now.ino() == inode))
        })
    }

    pub fn hashes(&self) -> HashSet<&str> {
        self.0.values().flatten().filter_map(|entry| entry.version.sha256.as_deref()).collect()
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
                let [changed_ns, modified_ns, size, inode, mode, is_recent] = [(); 6].map(|()| number(bytes));
                let stamp = Stamp { changed_ns: changed_ns?, modified_ns: modified_ns?, size: size?, inode: inode? };
                let version = Version { mode: mode? as u32, sha256: (!hash.is_empty()).then(|| hash.into()) };
                Some(Entry { name, stamp, is_recent: is_recent? > 0, version })
            };
            index.0.insert(folder.into(), (0..count).map(entry).collect::<Option<_>>()?);
        }
        Some(index)
    }

    pub fn save(&self, file: &Path) -> io::Result<()> {
        let mut bytes = HEADER.to_vec();
        for (folder, entries) in &self.0 {
            bytes.extend([folder.as_bytes(), b"\0", &(entries.len() as u64).to_le_bytes()].concat());
            for Entry { name, stamp, version, is_recent } in entries {
                let hash = version.sha256.as_deref().unwrap_or_default();
                bytes.extend([name.as_bytes(), b"\0", hash.as_bytes(), b"\0"].concat());
                let Stamp { changed_ns, modified_ns, size, inode } = *stamp;
                let numbers = [changed_ns, modified_ns, size, inode, version.mode.into(), (*is_recent).into()];
                bytes.extend(numbers.into_iter().flat_map(u64::to_le_bytes));
            }
        }
        disk::write_atomic(file, &bytes, Access::Private)
    }
}
