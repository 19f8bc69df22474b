//! A file's version, and a change from one to another, as transcripts and journals hold them.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// What is at a path: a file, a link or a folder.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Version {
    /// Its type and permissions.
    pub mode: u32,
    /// Of a file's bytes or a link's target. A folder has none, and nor has a file that is left out.
    pub sha256: Option<String>,
}

impl Version {
    pub const LEFT_OUT: Self = Self { mode: 0o100_000, sha256: None };

    pub fn new(mode: u32, sha256: String) -> Self {
        Self { mode, sha256: Some(sha256) }
    }

    pub fn of_folder(about: &std::fs::Metadata) -> Self {
        Self { mode: std::os::unix::fs::MetadataExt::mode(about), sha256: None }
    }

    pub fn is_folder(&self) -> bool {
        self.mode & 0o170_000 == 0o040_000
    }

    pub fn is_link(&self) -> bool {
        self.mode & 0o170_000 == 0o120_000
    }

    pub fn is_left_out(&self) -> bool {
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
    #[serde(default, skip_serializing_if = "Cause::is_command")]
    pub cause: Cause,
}

/// What is known of who made a change.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// A file tool or an `apply` wrote it.
    Edit,
    /// It was seen after a command had run, so someone else may have made it meanwhile.
    #[default]
    #[serde(other)]
    Command,
}

impl Cause {
    fn is_command(&self) -> bool {
        *self == Self::Command
    }
}

impl Change {
    /// Says that something changed at or below `path` which cannot be taken back.
    pub fn unknown(path: &Path) -> Self {
        Self::new(path.into(), Some(Version::LEFT_OUT), Some(Version::LEFT_OUT))
    }

    pub fn new(path: PathBuf, before: Option<Version>, after: Option<Version>) -> Self {
        Self { path, before, after, cause: Cause::Command }
    }

    /// Whether what is there must be removed before the new thing can be made.
    pub fn changes_kind(&self) -> bool {
        let both = self.before.as_ref().zip(self.after.as_ref());
        both.is_some_and(|(old, new)| old.is_link() || new.is_link() || old.is_folder() != new.is_folder())
    }

    pub fn between(path: PathBuf, before: Option<Version>, after: Option<Version>) -> Option<Self> {
        (before != after || after.as_ref().is_some_and(Version::is_left_out)).then(|| Self::new(path, before, after))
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

/// What came of taking changes back.
#[derive(Default)]
pub struct Restored {
    /// What was done. Taking these back in turn puts everything as it was.
    pub changes: Vec<Change>,
    pub clashes: Vec<PathBuf>,
    /// Their old contents were not kept, or could not be written.
    pub left_out: Vec<PathBuf>,
}

impl Restored {
    pub fn has_faults(&self) -> bool {
        !self.clashes.is_empty() || !self.left_out.is_empty()
    }

    pub fn files(&self) -> Vec<PathBuf> {
        let is_file = |version: &Option<Version>| version.as_ref().is_some_and(|it| !it.is_folder());
        let files = self.changes.iter().filter(|change| is_file(&change.before) || is_file(&change.after));
        files.map(|change| change.path.clone()).collect::<BTreeSet<_>>().into_iter().collect()
    }
}
