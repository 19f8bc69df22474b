//! A file's version, and a change from one to another, as transcripts and journals hold them.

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
    /// For a file or folder whose contents are left out: what it is known by for as long as it is only moved.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
}

impl Version {
    pub const LEFT_OUT: Self = Self { mode: 0o100_000, sha256: None, id: None };

    pub fn new(mode: u32, sha256: String) -> Self {
        Self { mode, sha256: Some(sha256), id: None }
    }

    pub fn is_folder(&self) -> bool {
        self.mode & 0o170_000 == 0o040_000
    }

    pub fn is_link(&self) -> bool {
        self.mode & 0o170_000 == 0o120_000
    }

    pub fn is_left_out(&self) -> bool {
        self.sha256.is_none() && (self.id.is_some() || !self.is_folder())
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
    /// The sandbox saw a command change it.
    Sandboxed,
    /// A command brought it from where no snapshot sees, so it may be the only copy.
    Moved,
    /// It was made after its turn had been killed.
    Later,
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

    /// Whether it is of a file or link whose versions are known.
    pub fn is_of_a_file(&self) -> bool {
        self.before.iter().chain(&self.after).any(|it| !it.is_folder() && *it != Version::LEFT_OUT)
    }

    pub fn between(path: PathBuf, before: Option<Version>, after: Option<Version>) -> Option<Self> {
        (before != after || after == Some(Version::LEFT_OUT)).then(|| Self::new(path, before, after))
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

/// What a rewind or a redo did.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Rewound {
    /// The prompt of the earliest turn that a rewind took back.
    pub prompt: String,
    /// The files that were restored or removed.
    pub files: Vec<PathBuf>,
    /// The files that someone else has changed since. Each stays as they saved it.
    pub clashes: Vec<PathBuf>,
    /// What stays changed: its old contents were not kept or cannot be written, or it may be the only copy.
    pub left_out: Vec<PathBuf>,
    /// The generated folders that were made or replaced, which stay.
    pub generated: Vec<PathBuf>,
    /// The files that an earlier, killed `apply` or rewind had written, which were put back first.
    pub recovered: Vec<PathBuf>,
    /// The folder that holds, for 30 days, what was removed or overwritten and what could not be restored.
    pub kept_in: Option<PathBuf>,
    /// Taking these back in turn puts everything as it was.
    #[doc(hidden)]
    pub changes: Vec<Change>,
}

impl Rewound {
    #[doc(hidden)]
    pub fn to_json(&self) -> serde_json::Value {
        let names = |paths: &[PathBuf]| paths.iter().map(|path| path.display().to_string()).collect::<Vec<_>>();
        serde_json::json!({
            "prompt": self.prompt,
            "files": names(&self.files),
            "clashes": names(&self.clashes),
            "left_out": names(&self.left_out),
            "generated": names(&self.generated),
            "recovered": names(&self.recovered),
            "kept_in": self.kept_in.as_ref().map(|folder| folder.to_string_lossy()),
        })
    }
}
