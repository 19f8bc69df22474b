//! Reads the small files that users keep, within a limit and without waiting on a pipe.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use crate::types::text::line_at;
use crate::types::{Error, Result};

/// The most that a config, agent, skill or script file may hold.
pub const DEFINITION_LIMIT: u64 = 1 << 20;

/// Opens a regular file. A FIFO or a device is refused without waiting on it.
pub fn open_regular(path: &Path) -> io::Result<File> {
    open_with_size(path).map(|(file, _)| file)
}

fn open_with_size(path: &Path) -> io::Result<(File, u64)> {
    let refuse = |what: &str| Err(io::Error::other(format!("it is {what}, not a regular file")));
    let metadata = fs::metadata(path)?;
    if !metadata.is_file() {
        return refuse(if metadata.is_dir() { "a directory" } else { "a pipe, socket or device" });
    }
    Ok((OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK).open(path)?, metadata.len()))
}

/// The bytes of a regular file of at most `limit` bytes.
pub fn read_bytes(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let (file, size) = open_with_size(path)?;
    let mut bytes = Vec::with_capacity(size.min(limit) as usize + 1);
    file.take(limit + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > limit {
        return Err(io::Error::other(format!("it is larger than the limit of {} MB", limit >> 20)));
    }
    Ok(bytes)
}

/// The text of a definition file with plain line ends, or `None` if there is no such file.
pub fn read_optional(path: &Path) -> Result<Option<String>> {
    let bytes = match read_bytes(path, DEFINITION_LIMIT) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => return Ok(None),
        other => other.map_err(|error| Error::config(format!("cannot read it: {error}")).in_file(path))?,
    };
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    if malformed {
        let line = text.find('\u{fffd}').map(|offset| line_at(&text, offset));
        return Err(Error::config("this is not UTF-8 text").in_file(path).at_line(line).help("save the file as UTF-8"));
    }
    Ok(Some(if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text.into_owned() }))
}

/// The text of a definition file that must exist.
pub fn read_text(path: &Path) -> Result<String> {
    read_optional(path)?.ok_or_else(|| Error::config("no such file").in_file(path))
}

/// The entries of a folder in name order, leaving out hidden ones. A missing folder has none.
pub fn entries(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names: Vec<_> =
        entries.map(|entry| entry.file_name()).filter(|name| !name.as_encoded_bytes().starts_with(b".")).collect();
    names.sort();
    names.into_iter().map(|name| folder.join(name)).collect()
}

/// Makes a folder, and any above it, that only the user can enter.
pub fn create_private_dir(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}
