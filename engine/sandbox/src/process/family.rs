//! Finds everything that some processes started, and ends it.
//!
//! A process group is not enough: `timeout` and job control make new groups, and `setsid` makes new sessions.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use libc::pid_t;

use super::process_table::{self, Process};

/// How long processes have between SIGTERM and SIGKILL.
pub(super) const GRACE: Duration = Duration::from_millis(500);

/// How often to list the processes while they change too fast for one list to be sure.
const LOOKS: usize = 3;

/// The members of some sessions, the children of one process, and the descendants of both.
#[derive(Default)]
pub(super) struct Family {
    sessions: Vec<pid_t>,
    ancestor: Option<pid_t>,
    /// Ids and start times of members seen so far, which stay members when their parents die.
    seen: HashSet<(pid_t, u64)>,
}

/// Those of `sessions` that have a living process.
pub(super) fn occupied(sessions: &[pid_t]) -> HashSet<pid_t> {
    let mut found = HashSet::new();
    // A leader that has ended, with no process started after it, has left nothing. That spares most commands a list.
    let left_nothing = |leader| process_table::look_up(leader).is_none() && process_table::newest_pid() == Some(leader);
    if sessions.iter().copied().all(left_nothing) {
        return found;
    }
    for _ in 0..LOOKS {
        // A process that ended after the listing may have left a child that is not in it.
        let mut may_have_missed = false;
        for pid in process_table::all_pids() {
            match process_table::session_of(pid) {
                Some(session) if !sessions.contains(&session) || found.contains(&session) => {}
                Some(session) if process_table::look_up(pid).is_some() => drop(found.insert(session)),
                _ => may_have_missed |= !sessions.contains(&pid),
            }
        }
        if !may_have_missed || found.len() == sessions.len() {
            break;
        }
    }
    found
}

/// Pauses for polling, which start short and add up to about [`GRACE`].
pub(super) fn pauses() -> impl Iterator<Item = Duration> {
    let start = Instant::now();
    std::iter::successors(Some(Duration::from_micros(250)), |pause| Some((*pause * 2).min(GRACE / 20)))
        .take_while(move |_| start.elapsed() < GRACE)
}

/// Kills each process that passes `test`, until none is left.
#[cfg(target_os = "linux")]
pub(crate) fn kill_all(test: impl Fn(pid_t) -> bool) {
    for pause in pauses() {
        let found = process_table::all_pids().into_iter().filter(|pid| test(*pid)).filter_map(process_table::look_up);
        if found.filter(|process| test(process.pid) && process.signal(libc::SIGKILL)).count() == 0 {
            return;
        }
        std::thread::sleep(pause);
    }
}

impl Family {
    /// The caller must keep each session's leader unreaped, so that its id cannot be reused.
    pub(super) fn of_sessions(sessions: Vec<pid_t>) -> Self {
        Self { sessions, ..Self::default() }
    }

    pub(super) fn below_this_process() -> Self {
        Self { ancestor: Some(std::process::id() as pid_t), ..Self::default() }
    }

    /// The members that are alive now.
    pub(super) fn living(&mut self) -> Vec<Process> {
        let mut members = if self.ancestor.is_some() || !self.seen.is_empty() { self.search() } else { Vec::new() };
        for _ in 0..LOOKS {
            // Most commands leave nothing behind, which is far cheaper to learn than a search.
            if !members.is_empty() || occupied(&self.sessions).is_empty() {
                break;
            }
            members = self.search();
        }
        members
    }

    fn search(&mut self) -> Vec<Process> {
        let mut others: Vec<Process> =
            process_table::all_pids().into_iter().filter_map(process_table::look_up).collect();
        let mut members = Vec::new();
        let mut parents: HashSet<pid_t> = self.ancestor.into_iter().collect();
        loop {
            let before = members.len();
            others.retain(|process| {
                let belongs = self.sessions.contains(&process.session)
                    || parents.contains(&process.parent)
                    || self.seen.contains(&(process.pid, process.started));
                if belongs {
                    parents.insert(process.pid);
                    members.push(*process);
                }
                !belongs
            });
            if members.len() == before {
                self.seen.extend(members.iter().map(|process| (process.pid, process.started)));
                return members;
            }
        }
    }

    /// Sends SIGTERM, and says whether anything received it.
    pub(super) fn ask_to_end(&mut self) -> bool {
        let mut asked = false;
        for process in self.living() {
            asked |= process.signal(libc::SIGTERM);
            // A stopped process handles no signal until it runs again.
            process.signal(libc::SIGCONT);
        }
        asked
    }

    /// Sends SIGKILL until nothing is left, since a member may fork between the look and the signal.
    pub(super) fn kill(&mut self) {
        for pause in pauses() {
            let mut members = self.living();
            // One that lives and takes no signal belongs to another user, and waiting would not help.
            members.retain(|process| process.signal(libc::SIGKILL) || process_table::look_up(process.pid).is_none());
            if members.is_empty() {
                return;
            }
            std::thread::sleep(pause);
        }
    }

    /// SIGTERM, a grace for as long as something is alive, then SIGKILL. Blocks the thread.
    pub(super) fn end(&mut self) {
        if !self.ask_to_end() {
            return;
        }
        for pause in pauses() {
            std::thread::sleep(pause);
            if self.living().is_empty() {
                return;
            }
        }
        self.kill();
    }
}
