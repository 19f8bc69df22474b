//! Reads and writes the small files that users keep: bounded on the way in, atomic on the way out.

use std::fs::{self, File, Metadata, OpenOptions, Permissions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

pub use rhagent_core::disk::*;
use rhagent_core::text::{decode, line_at};
use rhagent_core::{Error, Result};

/// How deep the values in such a file may be nested.
pub const MAX_DEPTH: usize = 64;

/// How the name of a file or folder starts while it is being written.
pub const DRAFT: &str = ".rhagent-";

/// A file of any size as UTF-8, without its byte-order mark. The first `fill_buf` gives enough to tell what it holds.
pub fn text_reader(file: impl Read + Send) -> io::Result<impl io::BufRead + Send> {
    let mut decoded = encoding_rs_io::DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file);
    let mut start = Vec::with_capacity(8 << 10);
    (&mut decoded).take(8 << 10).read_to_end(&mut start)?;
    Ok(io::Cursor::new(start).chain(io::BufReader::new(decoded)))
}

/// Who may read a file that is written.
#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    /// Whoever could before, or for a new file whoever the umask allows.
    Unchanged,
    Private,
}

/// Replaces a file in one step, so that a crash or a full disk leaves the old one. A link keeps pointing at it.
pub fn write_atomic(path: &Path, bytes: &[u8], access: Access) -> io::Result<()> {
    let path = &path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let mut draft = draft_for(path, access)?;
    if let (Access::Unchanged, Ok(old)) = (access, fs::metadata(path)) {
        // Only root can give a file away, and for anyone else it is already theirs or cannot be helped.
        let _ = std::os::unix::fs::fchown(draft.as_file(), Some(old.uid()), Some(old.gid()));
        draft.as_file().set_permissions(old.permissions())?;
    }
    draft.write_all(bytes)?;
    draft.persist(path).map(drop).map_err(|failure| failure.error)
}

/// Gives one of the user's files new contents, and keeps what it is: its links, owner, mode and attributes.
///
/// That is one step where a new file can be all those things. Otherwise the file is written in place.
/// `path` has no links in it.
pub fn rewrite(path: &Path, bytes: &[u8]) -> io::Result<()> {
    // Renaming needs only the folder's permission, so this is what asks for the file's own.
    let file = match OpenOptions::new().write(true).custom_flags(libc::O_NONBLOCK | libc::O_NOFOLLOW).open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return create(path, bytes, None),
        other => other?,
    };
    let old = file.metadata()?;
    if old.nlink() == 1 && !has_attributes(&file) {
        // The folder may be closed to us, the owner may be someone else, or the file may be a mount point.
        let cannot_replace = |error: &io::Error| {
            use ErrorKind::{InvalidInput, PermissionDenied, ReadOnlyFilesystem, ResourceBusy};
            matches!(error.kind(), PermissionDenied | ReadOnlyFilesystem | ResourceBusy | InvalidInput)
        };
        match replace(path, bytes, &old) {
            Err(error) if cannot_replace(&error) => {}
            outcome => return outcome,
        }
    }
    // The file grows first, so that a full disk is met before any old byte is gone.
    let (over, beyond) = bytes.split_at(bytes.len().min(old.len() as usize));
    file.write_all_at(beyond, old.len()).inspect_err(|_| drop(file.set_len(old.len())))?;
    file.write_all_at(over, 0)?;
    file.set_len(bytes.len() as u64)
}

/// Makes a file that does not exist yet, with its folders. With no `mode`, the umask decides.
pub fn create(path: &Path, bytes: &[u8], mode: Option<u32>) -> io::Result<()> {
    let mut draft = draft_for(path, Access::Unchanged)?;
    mode.map_or(Ok(()), |mode| draft.as_file().set_permissions(Permissions::from_mode(mode)))?;
    draft.write_all(bytes)?;
    draft.persist_noclobber(path).map(drop).map_err(|failure| failure.error)
}

/// Puts a new file with the owner and mode of `old` in its place.
pub fn replace(path: &Path, bytes: &[u8], old: &Metadata) -> io::Result<()> {
    let mut draft = draft_for(path, Access::Private)?;
    std::os::unix::fs::fchown(draft.as_file(), Some(old.uid()), Some(old.gid()))?;
    draft.write_all(bytes)?;
    // Last, since writing clears the setuid and setgid bits.
    draft.as_file().set_permissions(old.permissions())?;
    draft.persist(path).map(drop).map_err(|failure| failure.error)
}

/// Takes a file's lock once it is free. Unlike `File::lock`, the wait holds no thread and can be dropped.
pub async fn wait_for_lock(file: &File) -> io::Result<()> {
    loop {
        match file.try_lock() {
            Err(fs::TryLockError::WouldBlock) => tokio::time::sleep(std::time::Duration::from_millis(20)).await,
            other => return Ok(other?),
        }
    }
}

/// The drafts in a folder. Unless something is writing there now, a killed process has left them.
pub fn drafts(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let is_draft = |name: &str| {
        name.strip_prefix(DRAFT)
            .is_some_and(|rest| rest.len() == 6 && rest.bytes().all(|it| it.is_ascii_alphanumeric()))
    };
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter(move |entry| entry.file_name().to_str().is_some_and(is_draft)).map(|entry| entry.path())
}

/// An empty file beside `path`, which is removed unless it is persisted.
fn draft_for(path: &Path, access: Access) -> io::Result<tempfile::NamedTempFile> {
    let folder = path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
    if access == Access::Private {
        create_private_dir(folder)?
    } else {
        fs::create_dir_all(folder)?
    }
    let mode = Permissions::from_mode(if access == Access::Private { 0o600 } else { 0o666 });
    let draft = tempfile::Builder::new().prefix(DRAFT).permissions(mode).tempfile_in(folder);
    // The draft's own name would mean nothing to the user.
    draft.map_err(|error| error.kind().into())
}

/// Whether a file has an ACL or other extended attributes, apart from the label that SELinux gives every file.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
fn has_attributes(file: &File) -> bool {
    use std::os::fd::AsRawFd;
    let mut names = [0u8; 4096];
    // SAFETY: the descriptor is open, and the buffer is as long as is stated.
    let length = unsafe { libc::flistxattr(file.as_raw_fd(), names.as_mut_ptr().cast(), names.len()) };
    match usize::try_from(length) {
        Ok(length) => !matches!(&names[..length], b"" | b"security.selinux\0"),
        Err(_) => io::Error::last_os_error().raw_os_error() == Some(libc::ERANGE),
    }
}

#[cfg(not(target_os = "linux"))]
fn has_attributes(_: &File) -> bool {
    false
}

/// Reads, changes and replaces a file while no other rhagent can. `change` gets `None` for a missing file.
///
/// A byte-order mark stays in the file, and `change` never sees it.
pub fn update(path: &Path, access: Access, change: impl FnOnce(Option<String>) -> Result<String>) -> Result<()> {
    let unwritable = |error: io::Error| Error::failed(format!("cannot write it: {error}")).in_file(path);
    let folder = path.parent().unwrap_or(Path::new("."));
    let made = if access == Access::Private { create_private_dir(folder) } else { fs::create_dir_all(folder) };
    // The folder is locked, since the file itself is about to be replaced.
    let lock = made.and_then(|()| File::open(folder)).map_err(unwritable)?;
    lock.lock().map_err(unwritable)?;
    let old = match fs::read_to_string(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        other => Some(other.map_err(unwritable)?),
    };
    let text = old.as_ref().map(|old| decode(old.as_bytes()).into_owned());
    let mark = old.as_ref().zip(text.as_ref()).map_or("", |(old, text)| &old[..old.len() - text.len()]);
    write_atomic(path, [mark, &change(text)?].concat().as_bytes(), access).map_err(unwritable)
}

/// Edits a TOML file, leaving the rest of it as it was: comments, order, byte-order mark and line ends.
pub fn edit_toml(
    path: &Path,
    access: Access,
    edit: impl FnOnce(&mut toml_edit::DocumentMut) -> Result<()>,
) -> Result<()> {
    update(path, access, |old| {
        let body = &old.unwrap_or_default();
        let mut document = body.parse().map_err(|error: toml_edit::TomlError| {
            Error::config(error.message()).in_file(path).at_line(error.span().map(|span| line_at(body, span.start)))
        })?;
        edit(&mut document)?;
        let new = document.to_string();
        Ok(if body.contains("\r\n") { new.replace("\r\n", "\n").replace('\n', "\r\n") } else { new })
    })
}
