//! Follows a path as the kernel would for the command, and says where a descriptor really leads.
//!
//! The kernel follows no symlink for us: it would take `/proc/self`, and in a workspace `/`, to be the broker's.

use std::ffi::{OsStr, OsString};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use rhagent_core::text::decode_piece;
use rustix::fs::{self, AtFlags, FileType, Mode, OFlags, ResolveFlags, Stat};
use rustix::io::{Errno, Result};

use super::call::{Call, Named, field, is_our_thread};

const MAX_LINKS: u32 = 40;
const TOP_OF_PROC: u64 = 1;
const REFER: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);

pub(super) struct Tree {
    root: OwnedFd,
    /// Our `/proc/self/fd`.
    pub descriptors: OwnedFd,
    umask: u32,
}

/// A file that exists. Its descriptor gives no access to it.
pub(super) struct Found {
    pub file: OwnedFd,
    pub about: Stat,
    /// With no symlink in it. For a pipe or a socket it is not absolute.
    pub path: PathBuf,
}

/// A name in a folder, which need not exist.
pub(super) struct Entry {
    pub folder: OwnedFd,
    /// With any slashes that followed it.
    pub name: OsString,
    pub path: PathBuf,
}

impl Found {
    pub fn kind(&self) -> FileType {
        FileType::from_raw_mode(self.about.st_mode)
    }

    pub fn identity(&self) -> (u64, u64) {
        (self.about.st_dev, self.about.st_ino)
    }

    /// A path that leads to this very file, whatever is renamed meanwhile.
    pub fn handle(&self) -> String {
        format!("/proc/self/fd/{}", self.file.as_raw_fd())
    }

    /// Whether it is in the part of `/proc` that shows this process, which the kernel opens to any of our threads.
    pub fn is_about_us(&self) -> bool {
        let ids = || self.path.iter().filter_map(|part| part.to_str()?.parse().ok());
        ids().next().is_some() && is_in_proc(&self.file) && ids().any(is_our_thread)
    }
}

impl Entry {
    pub fn about(&self) -> Result<Stat> {
        let name = Path::new(&self.name).components().as_path();
        fs::statat(&self.folder, name, AtFlags::SYMLINK_NOFOLLOW)
    }
}

impl Tree {
    pub fn new(root: OwnedFd) -> std::io::Result<Self> {
        let descriptors = fs::open("/proc/self/fd", REFER, Mode::empty())?;
        let status = std::fs::read("/proc/self/status")?;
        Ok(Self { root, descriptors, umask: umask_in(&decode_piece(&status))? })
    }

    /// The file that a call names. `flags` may have `AT_SYMLINK_NOFOLLOW` and `AT_EMPTY_PATH`.
    pub fn find(&self, named: &Named, flags: AtFlags) -> Result<Found> {
        let (start, follows) = (self.start(named), !flags.contains(AtFlags::SYMLINK_NOFOLLOW));
        self.describe(match named.path.as_deref() {
            Some(b"") if !flags.contains(AtFlags::EMPTY_PATH) => return Err(Errno::NOENT),
            Some(b"") | None => rustix::io::fcntl_dupfd_cloexec(start, 0)?,
            Some(path) => self.walk(named.call, start, path, follows, &mut { MAX_LINKS })?,
        })
    }

    /// The last name of a path, in the folder that the rest leads to.
    pub fn entry(&self, named: &Named) -> Result<Entry> {
        let path = named.path.as_deref().filter(|path| !path.is_empty()).ok_or(Errno::NOENT)?;
        let end = path.iter().rposition(|byte| *byte != b'/').map_or(0, |last| last + 1);
        let (above, name) = path.split_at(path[..end].iter().rposition(|byte| *byte == b'/').map_or(0, |at| at + 1));
        let folder = self.walk(named.call, self.start(named), &[above, b"."].concat(), true, &mut { MAX_LINKS })?;
        let name = OsStr::from_bytes(if end == 0 { b"." } else { name });
        let path = self.path_of(&folder)?.join(Path::new(name).components().as_path());
        Ok(Entry { folder, name: name.into(), path })
    }

    /// Whether a file is the one that the command sees at its path, and not one from other mounts.
    pub fn shows(&self, found: &Found) -> bool {
        let flags = ResolveFlags::IN_ROOT | ResolveFlags::NO_SYMLINKS;
        let seen = fs::openat2(&self.root, &found.path, REFER | OFlags::NOFOLLOW, Mode::empty(), flags);
        seen.and_then(fs::fstat).ok().is_none_or(|seen| seen.st_dev == found.about.st_dev)
    }

    pub fn reopen(&self, found: &Found, flags: OFlags) -> Result<OwnedFd> {
        fs::openat(&self.descriptors, found.file.as_raw_fd().to_string(), flags, Mode::empty())
    }

    /// The mode for a new file under the caller's umask, and whether ours would take more away.
    pub fn mode_for(&self, call: &Call, mode: u64) -> Result<(Mode, bool)> {
        let mode = mode as u32 & 0o7777 & !umask_in(&call.about("status")?)?;
        Ok((Mode::from_raw_mode(mode), mode & self.umask != 0))
    }

    pub fn describe(&self, file: OwnedFd) -> Result<Found> {
        Ok(Found { path: self.path_of(&file)?, about: fs::fstat(&file)?, file })
    }

    fn path_of(&self, file: &OwnedFd) -> Result<PathBuf> {
        let path = fs::readlinkat(&self.descriptors, file.as_raw_fd().to_string(), Vec::with_capacity(256))?;
        Ok(OsString::from_vec(path.into_bytes()).into())
    }

    fn start<'a>(&'a self, named: &'a Named) -> BorrowedFd<'a> {
        named.start.as_ref().unwrap_or(&self.root).as_fd()
    }

    fn walk(&self, call: &Call, start: BorrowedFd, path: &[u8], follows: bool, links: &mut u32) -> Result<OwnedFd> {
        let start = if path.starts_with(b"/") { self.root.as_fd() } else { start };
        let path = path.iter().position(|byte| *byte != b'/').map_or(&b"."[..], |first| &path[first..]);
        let flags = if follows { REFER } else { REFER | OFlags::NOFOLLOW };
        match fs::openat2(start, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS) {
            Err(Errno::LOOP) => {}
            direct => return direct,
        }
        // There is a symlink on the way. Find the first, and go on from where it leads.
        let (mut passed, mut rest): (Option<OwnedFd>, _) = (None, path);
        loop {
            let folder = passed.as_ref().map_or(start, AsFd::as_fd);
            let (name, after) = rest.split_at(rest.iter().position(|byte| *byte == b'/').unwrap_or(rest.len()));
            let step = if name.is_empty() { b"." } else { name };
            match fs::openat2(folder, step, REFER, Mode::empty(), ResolveFlags::NO_SYMLINKS) {
                Err(Errno::LOOP) => {
                    let target = self.follow(call, folder, name, links)?;
                    if after.is_empty() {
                        return Ok(target);
                    }
                    return self.walk(call, target.as_fd(), &[b".", after].concat(), follows, links);
                }
                next if after.is_empty() => return next,
                next => (passed, rest) = (Some(next?), &after[1..]),
            }
        }
    }

    fn follow(&self, call: &Call, folder: BorrowedFd, name: &[u8], links: &mut u32) -> Result<OwnedFd> {
        *links = links.checked_sub(1).ok_or(Errno::LOOP)?;
        let is_in_proc = is_in_proc(folder);
        if is_in_proc && fs::fstat(folder)?.st_ino != TOP_OF_PROC {
            // Such a link leads to an open file, and has no text to follow. Landlock closes those of other programs.
            let is_ours = self.describe(rustix::io::fcntl_dupfd_cloexec(folder, 0)?)?.is_about_us();
            return if is_ours { Err(Errno::ACCESS) } else { fs::openat(folder, name, REFER, Mode::empty()) };
        }
        let target = match name {
            b"self" if is_in_proc => field(&call.about("status")?, "Tgid")?.into(),
            b"thread-self" if is_in_proc => format!("{0}/task/{0}", call.thread()).into(),
            _ => fs::readlinkat(folder, name, Vec::new())?.into_bytes(),
        };
        self.walk(call, folder, &target, true, links)
    }
}

fn is_in_proc(file: impl AsFd) -> bool {
    fs::fstatfs(file).is_ok_and(|system| system.f_type == fs::PROC_SUPER_MAGIC)
}

fn umask_in(status: &str) -> Result<u32> {
    u32::from_str_radix(field(status, "Umask")?, 8).map_err(|_| Errno::IO)
}
