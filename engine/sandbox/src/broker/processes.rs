//! Keeps a command's signals and shared memory among its own processes.
//!
//! The kernel says which those are: Landlock lets a broker's thread inspect only what that thread has started.

use libc::pid_t;
use rustix::io::{Errno, Result};

use super::call::{Answer, Reply, checked, is_our_thread};
use super::state::Broker;
use crate::monitor::Refusal;
use crate::process::{all_pids, kill_all};

impl Broker {
    /// For a call that signals or tunes the process or thread `target`.
    pub(super) fn aim_at(&self, target: pid_t) -> Answer {
        match check_member(target) {
            Ok(()) => Ok(Reply::Continue),
            Err(Errno::SRCH) => Err(Errno::SRCH),
            Err(_) => {
                self.monitor.refuse(Refusal::Process(target));
                Err(Errno::PERM)
            }
        }
    }

    /// A group lies within one session, and the command shares none with others, so any member speaks for all.
    pub(super) fn aim_at_group(&self, group: pid_t) -> Answer {
        // SAFETY: takes and returns plain numbers.
        let is_in_group = |pid: &pid_t| unsafe { libc::getpgid(*pid) } == group;
        match group {
            // As a group, 1 stands for every process.
            ..=1 => Err(Errno::PERM),
            _ => self.aim_at(
                Some(group)
                    .filter(is_in_group)
                    .or_else(|| all_pids().into_iter().find(is_in_group))
                    .ok_or(Errno::SRCH)?,
            ),
        }
    }

    /// PostgreSQL needs System V memory. A key that is taken gives only what this command has made.
    pub(super) fn make_segment(&mut self, key: i32, size: u64, flags: i32) -> Answer {
        // SAFETY: takes and returns plain numbers.
        let get = |flags| checked(unsafe { libc::shmget(key, size as usize, flags) });
        let made = if flags & libc::IPC_CREAT != 0 || key == libc::IPC_PRIVATE {
            get(flags | libc::IPC_EXCL)
        } else {
            Err(Errno::EXIST)
        };
        let id = match made {
            Err(Errno::EXIST) => get(flags)?,
            made => made.inspect(|id| _ = self.segments.insert(*id as i32))?,
        };
        if self.segments.contains(&(id as i32)) { Ok(Reply::Value(id)) } else { Err(Errno::ACCESS) }
    }
}

/// Ends the jobs that left the command's session. Only a broker's thread may call this.
pub(super) fn kill_members() {
    kill_all(|pid| check_member(pid).is_ok());
}

fn check_member(id: pid_t) -> Result<()> {
    if id <= 0 || is_our_thread(id) {
        return Err(Errno::PERM);
    }
    let mut unused = [0usize; 2];
    // SAFETY: it writes one word to each place. It is called for its check, which is that of a debugger.
    checked(unsafe { libc::syscall(libc::SYS_get_robust_list, id, &raw mut unused[0], &raw mut unused[1]) }).map(drop)
}
