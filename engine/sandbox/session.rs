//! One started process and the session that it leads.
//!
//! The leader is reaped only when its `Session` is dropped. Until then the kernel cannot reuse its id, so the id
//! safely names the process, its group and its session.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

use libc::{c_int, pid_t};

use super::family::Family;
use super::launch::{Launch, Streams};
use super::scratch::Scratch;
use super::{orphans, platform};

/// A session, which is killed on drop.
pub(super) struct Session {
    pub leader: pid_t,
    pub confined: bool,
    scratch: Mutex<Option<Scratch>>,
    /// An empty session can never be joined again, so it need not be searched again.
    empty: AtomicBool,
}

impl Session {
    pub(super) fn start(mut launch: Launch, streams: Streams) -> io::Result<Self> {
        let scratch = launch.confinement.as_ref().map(|_| Scratch::new()).transpose()?;
        if let Some(scratch) = &scratch {
            launch.env.push(("TMPDIR".into(), scratch.path().into()));
        }
        let confinement = launch.confinement.as_ref().zip(scratch.as_ref().map(Scratch::path));
        let leader = orphans::start_leader(|| platform::start(&launch, streams, confinement))?;
        Ok(Self { leader, confined: scratch.is_some(), scratch: Mutex::new(scratch), empty: AtomicBool::new(false) })
    }

    /// How the leader ended, if it has.
    pub(super) fn status(&self) -> io::Result<Option<ExitStatus>> {
        peek(libc::P_PID, self.leader, libc::WNOHANG)
    }

    /// A descriptor that becomes readable when the leader ends.
    pub(super) fn exit_notice(&self) -> io::Result<OwnedFd> {
        #[cfg(target_os = "linux")]
        if let Some(handle) = super::linux::open_pidfd(self.leader) {
            return Ok(handle);
        }
        let (notice, held_open) = io::pipe()?;
        let leader = self.leader;
        std::thread::Builder::new().name("child-exit".into()).spawn(move || {
            let _ = peek(libc::P_PID, leader, 0);
            drop(held_open);
        })?;
        Ok(notice.into())
    }

    /// The session's id, while it may have members and is still ours: a host program can reap our children.
    pub(super) fn id(&self) -> Option<pid_t> {
        (!self.empty.load(Ordering::Relaxed) && self.status().is_ok()).then_some(self.leader)
    }

    pub(super) fn family(&self) -> Family {
        Family::of_sessions(self.id().into_iter().collect())
    }

    /// Records that the session was seen to have no living process.
    pub(super) fn mark_empty(&self) {
        self.empty.store(true, Ordering::Relaxed);
    }

    /// Kills everything in the session, and removes the scratch folder.
    pub(super) fn kill(&self) {
        if let Some(id) = self.id() {
            // First by descent, which the death of a parent would hide.
            self.family().kill();
            // SAFETY: takes plain numbers. It reaches a process that forks too fast to be seen in the table.
            unsafe { libc::killpg(id, libc::SIGKILL) };
            self.mark_empty();
        }
        self.scratch.lock().unwrap_or_else(PoisonError::into_inner).take();
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.kill();
        let leader = self.leader;
        if matches!(self.status(), Ok(None)) {
            // It is stuck in the kernel or runs as another user, and the caller must not wait for that.
            let _ = std::thread::Builder::new().name("child-exit".into()).spawn(move || {
                let _ = peek(libc::P_PID, leader, 0);
                orphans::reap_leader(leader);
            });
        } else {
            orphans::reap_leader(leader);
        }
    }
}

/// Waits for a child to end, or only looks if `flags` has `WNOHANG`, and leaves it unreaped.
pub(super) fn peek(kind: libc::idtype_t, pid: pid_t, flags: c_int) -> io::Result<Option<ExitStatus>> {
    // SAFETY: zeroes are a valid `siginfo_t`, and are what remains when no child has ended.
    let mut info: libc::siginfo_t = unsafe { std::mem::zeroed() };
    // SAFETY: the pointer is to a live local.
    while unsafe { libc::waitid(kind, pid as libc::id_t, &mut info, libc::WEXITED | libc::WNOWAIT | flags) } != 0 {
        let error = io::Error::last_os_error();
        if error.kind() != io::ErrorKind::Interrupted {
            return Err(error);
        }
    }
    // SAFETY: `waitid` fills in this member of the union.
    let status = unsafe { info.si_status() };
    Ok(match info.si_code {
        libc::CLD_EXITED => Some(ExitStatus::from_raw((status & 0xff) << 8)),
        libc::CLD_KILLED => Some(ExitStatus::from_raw(status)),
        libc::CLD_DUMPED => Some(ExitStatus::from_raw(status | 0x80)),
        _ => None,
    })
}

/// Removes a child from the process table if it has ended. Any other process is left alone.
pub(super) fn reap(pid: pid_t) {
    // SAFETY: the status pointer may be null.
    unsafe { libc::waitpid(pid, std::ptr::null_mut(), libc::WNOHANG) };
}
