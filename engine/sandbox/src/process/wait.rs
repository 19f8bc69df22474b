//! Learns how a child ended, and reaps it.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use libc::{c_int, pid_t};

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
