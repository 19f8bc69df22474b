//! What a scan found. Its file is only a cache, which spares the next scan from reading files that have not changed.

use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::fs::Metadata;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::change::Version;
use crate::config::disk::{self, Access};

/// A file that starts otherwise is taken to be empty.
const HEADER: &[u8] = b"rhagent index 1\n";

/// What changes whenever a file does. A program can set any time but this one.
#[derive(Clone, Copy, PartialEq, Default)]
pub(super) struct Stamp {
    pub changed_ns: u64,
    pub size: u64,
    pub inode: u64,
}

impl Stamp {
    pub fn of(about: &Metadata) -> Self {
        let changed_ns = (about.ctime() as u64).wrapping_mul(1_000_000_000).wrapping_add(about.ctime_nsec() as u64);
        Self { changed_ns, size: about.len(), inode: about.ino() }
    }
}

#[derive(Clone)]
pub(super) struct Entry {
    pub name: OsString,
    pub stamp: Stamp,
    /// It changed so near to the scan that a second change could have the same stamp.
    pub is_recent: bool,
    pub version: Version,
}

/// The entries of each folder in order of name, by the folder's absolute path.
#[derive(Default)]
pub(super) struct Index(pub HashMap<OsString, Vec<Entry>>);

pub(super) fn find<'a>(entries: &'a [Entry], name: &OsStr) -> Option<&'a Entry> {
    entries.binary_search_by(|entry| (*entry.name).cmp(name)).ok().map(|at| &entries[at])
}

impl Index {
    pub fn get(&self, path: &Path) -> Option<&Entry> {
        find(self.0.get(path.parent()?.as_os_str())?, path.file_name()?)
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
                let (name, sha256) = (text(bytes)?.into(), Some(text(bytes)?.to_str()?.into()));
                let stamp = Stamp { changed_ns: number(bytes)?, size: number(bytes)?, inode: number(bytes)? };
                Some(Entry { name, stamp, is_recent: false, version: Version { mode: number(bytes)? as u32, sha256 } })
            };
            index.0.insert(folder.into(), (0..count).map(entry).collect::<Option<_>>()?);
        }
        Some(index)
    }

    pub fn save(&self, file: &Path) -> io::Result<()> {
        let mut bytes = HEADER.to_vec();
        for (folder, entries) in &self.0 {
            let settled =
                || entries.iter().filter(|it| !it.is_recent).filter_map(|it| Some((it, it.version.sha256.as_ref()?)));
            bytes.extend([folder.as_bytes(), b"\0", &(settled().count() as u64).to_le_bytes()].concat());
            for (Entry { name, stamp, version, .. }, hash) in settled() {
                bytes.extend([name.as_bytes(), b"\0", hash.as_bytes(), b"\0"].concat());
                let numbers = [stamp.changed_ns, stamp.size, stamp.inode, version.mode.into()];
                bytes.extend(numbers.into_iter().flat_map(u64::to_le_bytes));
            }
        }
        disk::write_atomic(file, &bytes, Access::Private)
    }
}
