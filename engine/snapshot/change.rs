//! A file's version, a change from one to another, and the diff of many.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::store::Store;
use super::unified::unified;

/// What is at a path: a file, a link or a folder.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Version {
    /// Its type and permissions.
    pub mode: u32,
    /// Of a file's bytes or a link's target. A folder has none, and nor has a file that is left out.
    pub sha256: Option<String>,
}

impl Version {
    pub(super) const LEFT_OUT: Self = Self { mode: 0o100_000, sha256: None };

    pub(super) fn of_folder(about: &std::fs::Metadata) -> Self {
        Self { mode: std::os::unix::fs::MetadataExt::mode(about), sha256: None }
    }

    pub(super) fn is_folder(&self) -> bool {
        self.mode & 0o170_000 == 0o040_000
    }

    pub(super) fn is_link(&self) -> bool {
        self.mode & 0o170_000 == 0o120_000
    }

    pub(super) fn is_left_out(&self) -> bool {
        self.sha256.is_none() && !self.is_folder()
    }
}

/// `None` means that nothing was there.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Change {
    #[serde(serialize_with = "write_path", deserialize_with = "read_path")]
    pub path: PathBuf,
    pub before: Option<Version>,
    pub after: Option<Version>,
}

impl Change {
    /// Says that something changed at or below `path` which cannot be taken back.
    pub fn unknown(path: &Path) -> Self {
        Self { path: path.into(), before: Some(Version::LEFT_OUT), after: Some(Version::LEFT_OUT) }
    }

    pub fn between(path: PathBuf, before: Option<Version>, after: Option<Version>) -> Option<Self> {
        (before != after || after.as_ref().is_some_and(Version::is_left_out)).then_some(Self { path, before, after })
    }
}

/// A name that is not UTF-8 is stored as its bytes.
fn write_path<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    match path.to_str() {
        Some(text) => text.serialize(serializer),
        None => path.as_os_str().as_bytes().serialize(serializer),
    }
}

fn read_path<'de, D: Deserializer<'de>>(deserializer: D) -> Result<PathBuf, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged)]
    enum Stored {
        Text(String),
        Bytes(Vec<u8>),
    }
    Ok(match Stored::deserialize(deserializer)? {
        Stored::Text(text) => text.into(),
        Stored::Bytes(bytes) => OsString::from_vec(bytes).into(),
    })
}

/// Each path's changes, oldest first.
pub(super) fn by_path(changes: &[Change]) -> BTreeMap<&Path, Vec<&Change>> {
    let mut all = BTreeMap::<_, Vec<_>>::new();
    changes.iter().for_each(|change| all.entry(&*change.path).or_default().push(change));
    all
}

/// What the changes add up to, as a unified diff with paths from `root`.
pub fn diff(store: &Store, root: &Path, changes: &[Change]) -> String {
    let mut text = String::new();
    for (path, changes) in by_path(changes) {
        let [before, after] =
            [&changes[0].before, &changes[changes.len() - 1].after].map(|it| it.as_ref().filter(|it| !it.is_folder()));
        if before == after && !after.is_some_and(Version::is_left_out) {
            continue;
        }
        let name = path.strip_prefix(root).ok().filter(|it| *it != Path::new("")).unwrap_or(path).to_string_lossy();
        let [from, to] = [before, after].map(|version| if version.is_some() { &*name } else { "/dev/null" });
        text += &format!("--- {from}\n+++ {to}\n");
        if let Some((before, after)) = before.zip(after).filter(|(before, after)| before.mode != after.mode) {
            text += &format!("[mode {:o} became {:o}]\n", before.mode, after.mode);
        }
        match [before, after].map(|version| version.map_or(Ok(Vec::new()), |it| store.contents(it))) {
            [Ok(old), Ok(new)] if old != new && (old.contains(&0) || new.contains(&0)) => text += "[a binary file]\n",
            [Ok(old), Ok(new)] => text += unified("", &old, &new).splitn(3, '\n').nth(2).unwrap_or_default(),
            _ => text += "[its contents were not kept]\n",
        }
    }
    text
}
