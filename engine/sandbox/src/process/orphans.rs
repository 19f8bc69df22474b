//! Lets the binary end jobs that left their command's session, such as daemons.
//!
//! Nothing here has any effect until [`adopt_orphans`] is called, so a program that embeds the library keeps its
//! own children to itself.

use std::collections::HashSet;
use std::io;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError, RwLock};
use std::thread::{self, Thread};
use std::time::Duration;

use libc::pid_t;

use super::family::Family;
use super::process_table::{all_pids, session_of};
use super::wait::{peek, reap};

static ADOPTION: OnceLock<Adoption> = OnceLock::new();

#[derive(Default)]
struct Adoption {
    /// Children that a `Session` will reap. The kernel does not tell them from adopted ones.
    leaders: Mutex<HashSet<pid_t>>,
    /// Shared while a child exists that is not yet in `leaders`.
    starting: RwLock<()>,
    /// Started with the first child, to keep it off the start-up path.
    reaper: OnceLock<Option<Thread>>,
}

/// Makes this process the parent of any descendant whose own parent ends, on Linux.
///
/// For the binary only, before it starts a child.
pub fn adopt_orphans() {
    // SAFETY: installs no handler. An inherited "ignore" would make the kernel discard exit statuses.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
    #[cfg(target_os = "linux")]
    // SAFETY: takes plain numbers.
    if unsafe { libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1usize, 0usize, 0usize, 0usize) } == 0 {
        ADOPTION.get_or_init(Adoption::default);
    }
}

/// Ends every descendant of this process: SIGTERM, a brief grace if any is alive, then SIGKILL.
pub(super) fn end_all() {
    let has_children = peek(libc::P_ALL, 0, libc::WNOHANG).is_ok();
    if has_children {
        Family::below_this_process().end();
        if let Some(adoption) = ADOPTION.get() {
            adoption.reap_orphans();
        }
    }
}

/// Runs `start`, and keeps the reaper away from the child that it returns.
pub(super) fn start_leader(start: impl FnOnce() -> io::Result<pid_t>) -> io::Result<pid_t> {
    let Some(adoption) = ADOPTION.get() else { return start() };
    let _starting = adoption.starting.read().unwrap_or_else(PoisonError::into_inner);
    let leader = start()?;
    adoption.leaders().insert(leader);
    let reaper = adoption.reaper.get_or_init(|| {
        let started = thread::Builder::new().name("orphan-reaper".into()).spawn(|| adoption.reap_forever());
        started.ok().map(|handle| handle.thread().clone())
    });
    reaper.iter().for_each(Thread::unpark);
    Ok(leader)
}

/// Reaps a child from [`start_leader`] that has ended.
pub(super) fn reap_leader(leader: pid_t) {
    let leaders = ADOPTION.get().map(Adoption::leaders);
    reap(leader);
    if let Some(mut leaders) = leaders {
        leaders.remove(&leader);
    }
}

impl Adoption {
    fn leaders(&self) -> MutexGuard<'_, HashSet<pid_t>> {
        self.leaders.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn reap_forever(&self) {
        loop {
            if peek(libc::P_ALL, 0, 0).is_err() {
                thread::park();
                continue;
            }
            // What ended is usually a leader, which its owner reaps in the meantime.
            thread::sleep(Duration::from_millis(100));
            if matches!(peek(libc::P_ALL, 0, libc::WNOHANG), Ok(Some(_))) {
                self.reap_orphans();
            }
        }
    }

    /// Children in our own session were started by other code, such as the line editor, which waits for them.
    fn reap_orphans(&self) {
        let own_session = session_of(0);
        let mut ended = all_pids();
        ended.retain(|pid| matches!(peek(libc::P_PID, *pid, libc::WNOHANG), Ok(Some(_))));
        let _none_starting = self.starting.write().unwrap_or_else(PoisonError::into_inner);
        let leaders = self.leaders();
        ended.into_iter().filter(|pid| !leaders.contains(pid) && session_of(*pid) != own_session).for_each(reap);
    }
}
