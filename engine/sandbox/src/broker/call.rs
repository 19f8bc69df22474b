//! One system call that waits for the broker, as `seccomp_unotify(2)` describes.
//!
//! A thread's id can be reused once it is killed. So whatever is read by that id counts only if the call is still
//! waiting afterwards.

use std::ffi::OsString;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::sync::Arc;

use rhagent_core::text::decode_piece;
use rustix::fs::{Mode, OFlags};
use rustix::io::{Errno, Result};

/// No page is smaller, and no path longer.
const PAGE: usize = 4096;

#[derive(Clone)]
pub(super) struct Call {
    listener: Arc<OwnedFd>,
    notice: libc::seccomp_notif,
}

pub(super) enum Reply {
    Value(i64),
    /// The kernel makes the call itself.
    Continue,
    /// The call gives a copy of `file`. With `is_shared`, ours may stay open for a moment after it returns.
    File {
        file: OwnedFd,
        closes_on_exec: bool,
        is_shared: bool,
    },
    /// Another thread will reply.
    Later,
}

pub(super) type Answer = Result<Reply>;

pub(super) const DONE: Reply = Reply::Value(0);

/// A path that a call names.
pub(super) struct Named<'a> {
    pub call: &'a Call,
    /// Where it starts, unless it is absolute.
    pub start: Option<OwnedFd>,
    /// `None` if the call names only the descriptor.
    pub path: Option<Vec<u8>>,
}

/// Saves a move between processors on each call, from Linux 6.6.
pub(super) fn wake_on_one_processor(listener: &OwnedFd) {
    const SYNC_WAKE_UP: usize = 1;
    // SAFETY: takes a plain number.
    unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, SYNC_WAKE_UP) };
}

/// The result of a call through the C library.
pub(super) fn checked(result: impl Into<i64>) -> Result<i64> {
    let failure = || Errno::from_io_error(&std::io::Error::last_os_error()).unwrap_or(Errno::IO);
    Some(result.into()).filter(|result| *result >= 0).ok_or_else(failure)
}

impl Call {
    /// `None` if the caller was interrupted meanwhile.
    pub fn receive(listener: &Arc<OwnedFd>) -> Option<Self> {
        // SAFETY: it holds only numbers, and the kernel wants them zeroed.
        let mut notice: libc::seccomp_notif = unsafe { std::mem::zeroed() };
        // SAFETY: the request's number holds the size of this structure.
        let received = unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &raw mut notice) };
        (received == 0).then(|| Self { listener: listener.clone(), notice })
    }

    pub fn number(&self) -> u32 {
        self.notice.data.nr as u32
    }

    pub fn arguments(&self) -> [u64; 6] {
        self.notice.data.args
    }

    pub fn thread(&self) -> u32 {
        self.notice.pid
    }

    pub fn is_waiting(&self) -> bool {
        self.request(libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &self.notice.id).is_ok()
    }

    fn if_waiting<T>(&self, found: T) -> Result<T> {
        if self.is_waiting() { Ok(found) } else { Err(Errno::SRCH) }
    }

    pub fn bytes(&self, address: u64, count: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0u8; count];
        let ours = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: count };
        let theirs = libc::iovec { iov_base: address as _, iov_len: count };
        // SAFETY: it writes at most `count` bytes, to a buffer of that size.
        let read = checked(unsafe { libc::process_vm_readv(self.thread() as _, &ours, 1, &theirs, 1, 0) } as i64)?;
        if read as usize == count { self.if_waiting(bytes) } else { Err(Errno::FAULT) }
    }

    /// A string that ends in NUL. It is read in pieces that cross no page, since the next may not be mapped.
    pub fn text(&self, address: u64) -> Result<OsString> {
        const PIECE: usize = 512;
        let mut text = Vec::new();
        while text.len() < PAGE {
            let next = address.wrapping_add(text.len() as u64);
            let piece = self.bytes(next, PIECE.min(PAGE - next as usize % PAGE))?;
            match std::ffi::CStr::from_bytes_until_nul(&piece) {
                Ok(last) => return Ok(OsString::from_vec([&text, last.to_bytes()].concat())),
                Err(_) => text.extend(piece),
            }
        }
        Err(Errno::NAMETOOLONG)
    }

    pub fn path(&self, folder: i32, address: u64) -> Result<Named<'_>> {
        self.named(folder, self.text(address)?.into_vec())
    }

    pub fn named(&self, folder: i32, path: Vec<u8>) -> Result<Named<'_>> {
        let start = if path.starts_with(b"/") { None } else { Some(self.file(folder)?) };
        Ok(Named { call: self, start, path: Some(path) })
    }

    pub fn descriptor(&self, number: i32) -> Result<Named<'_>> {
        let start = if number < 0 { Err(Errno::BADF) } else { self.file(number) };
        Ok(Named { call: self, start: Some(start?), path: None })
    }

    /// What one of the caller's descriptors refers to.
    pub fn file(&self, number: i32) -> Result<OwnedFd> {
        let link = match number {
            libc::AT_FDCWD => format!("/proc/{}/cwd", self.thread()),
            _ => format!("/proc/{}/fd/{number}", self.thread()),
        };
        match rustix::fs::open(link, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()) {
            Err(Errno::NOENT) => Err(Errno::BADF),
            file => self.if_waiting(file?),
        }
    }

    /// One of the caller's files in `/proc`.
    pub fn about(&self, name: &str) -> Result<String> {
        let mut text = [0; PAGE];
        let path = format!("/proc/{}/{name}", self.thread());
        let length = rustix::io::read(rustix::fs::open(path, OFlags::CLOEXEC, Mode::empty())?, &mut text)?;
        self.if_waiting(decode_piece(&text[..length]).into())
    }

    pub fn reply(&self, answer: Answer) {
        let (val, error, flags) = match answer {
            Ok(Reply::Later) => return,
            Ok(Reply::Value(value)) => (value, 0, 0),
            Ok(Reply::Continue) => (0, 0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
            Ok(Reply::File { file, closes_on_exec, is_shared }) => {
                let addition = libc::seccomp_notif_addfd {
                    id: self.notice.id,
                    flags: if is_shared { libc::SECCOMP_ADDFD_FLAG_SEND as u32 } else { 0 },
                    srcfd: file.as_raw_fd() as u32,
                    newfd: 0,
                    newfd_flags: if closes_on_exec { libc::O_CLOEXEC as u32 } else { 0 },
                };
                match self.request(libc::SECCOMP_IOCTL_NOTIF_ADDFD, &addition) {
                    Ok(_) if is_shared => return,
                    Ok(number) => (number, 0, 0),
                    Err(errno) => (0, -errno.raw_os_error(), 0),
                }
            }
            Err(errno) => (0, -errno.raw_os_error(), 0),
        };
        // This fails only if the caller has been killed.
        let response = libc::seccomp_notif_resp { id: self.notice.id, val, error, flags };
        let _ = self.request(libc::SECCOMP_IOCTL_NOTIF_SEND, &response);
    }

    /// Answers from another thread, for work that may wait on another of the command's calls.
    pub fn later(&self, work: impl FnOnce(&Self) -> Answer + Send + 'static) -> Answer {
        let call = self.clone();
        let started = std::thread::Builder::new().name("sandbox-wait".into()).spawn(move || call.reply(work(&call)));
        started.map(|_| Reply::Later).map_err(|_| Errno::AGAIN)
    }

    /// The broker's threads block every signal, so none of these is interrupted.
    fn request<T>(&self, request: libc::Ioctl, argument: &T) -> Result<i64> {
        // SAFETY: each caller passes the structure that its request reads.
        checked(unsafe { libc::ioctl(self.listener.as_raw_fd(), request, std::ptr::from_ref(argument)) })
    }
}

/// A line of a `status` file in `/proc`.
pub(super) fn field<'a>(status: &'a str, name: &str) -> Result<&'a str> {
    status.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(":\t")).ok_or(Errno::IO)
}

pub(super) fn is_our_thread(id: libc::pid_t) -> bool {
    // SAFETY: takes plain numbers, and signal 0 is never sent.
    unsafe { libc::syscall(libc::SYS_tgkill, std::process::id(), id, 0) == 0 }
}
