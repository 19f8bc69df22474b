//! One started process and the session that it leads.
//!
//! The leader is reaped only when its `Session` is dropped. Until then the kernel cannot reuse its id, so the id
//! safely names the process, its group and its session.

use std::io;
use std::os::fd::OwnedFd;
use std::process::ExitStatus;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use libc::pid_t;

use super::family::Family;
use super::launch::{Launch, Sandbox, Streams};

#[cfg(target_os = "linux")]
use super::linux::start;
use super::orphans;
#[cfg(not(target_os = "linux"))]
use super::portable::start;
use super::wait::peek;

/// A session, which is killed on drop.
pub(super) struct Session {
    pub leader: pid_t,
    pub confined: bool,
    sandbox: Mutex<Option<Arc<dyn Sandbox>>>,
    /// An empty session can never be joined again, so it need not be searched again.
    empty: AtomicBool,
    #[cfg(target_os = "linux")]
    _watched: super::watchdog::Watched,
}

/// Runs a short program with no input or output, and blocks until it ends.
#[cfg(target_os = "linux")]
pub(crate) fn succeeds(launch: Launch) -> io::Result<bool> {
    let null = || std::fs::File::open("/dev/null").map(OwnedFd::from);
    let session = Session::start(launch, [null()?, null()?, null()?])?;
    let status = peek(libc::P_PID, session.leader, 0)?;
    session.mark_empty();
    Ok(status.is_some_and(|status| status.success()))
}

impl Session {
    pub(super) fn start(mut launch: Launch, streams: Streams) -> io::Result<Self> {
        let sandbox = launch.confinement.take().map(|confinement| confinement.prepare(&mut launch)).transpose()?;
        let entered = sandbox.clone();
        let start: super::Start = Box::new(move || start(&launch, streams, entered));
        let leader = orphans::start_leader(|| match &sandbox {
            Some(sandbox) => sandbox.start(start),
            None => start(),
        })?;
        Ok(Self {
            leader,
            confined: sandbox.is_some(),
            sandbox: Mutex::new(sandbox),
            empty: AtomicBool::new(false),
            #[cfg(target_os = "linux")]
            _watched: super::watchdog::Watched::new(leader),
        })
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

    /// Kills everything in the session, and lets go of its sandbox.
    pub(super) fn kill(&self) {
        if let Some(id) = self.id() {
            // First by descent, which the death of a parent would hide.
            self.family().kill();
            // SAFETY: takes plain numbers. It reaches a process that forks too fast to be seen in the table.
            unsafe { libc::killpg(id, libc::SIGKILL) };
            self.mark_empty();
        }
        self.sandbox.lock().unwrap_or_else(PoisonError::into_inner).take();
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
