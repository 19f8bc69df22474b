//! Looks at the machine's processes, and signals one of them.
//!
//! A process is known by its id and its start time together, since ids are reused.

use libc::{c_int, pid_t};

/// A process that had not exited when it was looked at.
#[derive(Clone, Copy)]
pub(super) struct Process {
    pub pid: pid_t,
    pub parent: pid_t,
    pub session: pid_t,
    pub started: u64,
}

/// The session of a process, living or zombie. Far cheaper than [`look_up`].
pub(super) fn session_of(pid: pid_t) -> Option<pid_t> {
    // SAFETY: takes and returns plain numbers.
    Some(unsafe { libc::getsid(pid) }).filter(|session| *session >= 0)
}

impl Process {
    /// Sends a signal unless the id now belongs to another process, and says whether it was sent.
    pub(super) fn signal(&self, signal: c_int) -> bool {
        // Opened before the check, so that it refers to the process that passes the check.
        #[cfg(target_os = "linux")]
        let handle = super::linux::open_pidfd(self.pid);
        if look_up(self.pid).is_none_or(|now| now.started != self.started) {
            return false;
        }
        #[cfg(target_os = "linux")]
        if let Some(handle) = &handle {
            let handle = std::os::fd::AsRawFd::as_raw_fd(handle);
            // SAFETY: the descriptor is open, and the signal's details may be null.
            return unsafe { libc::syscall(libc::SYS_pidfd_send_signal, handle, signal, 0usize, 0usize) } == 0;
        }
        // SAFETY: takes and returns plain numbers.
        unsafe { libc::kill(self.pid, signal) == 0 }
    }
}

/// The id of every process.
#[cfg(target_os = "linux")]
pub(crate) fn all_pids() -> Vec<pid_t> {
    let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

/// The id that the kernel gave out last, where it tells.
pub(super) fn newest_pid() -> Option<pid_t> {
    std::fs::read_to_string("/proc/sys/kernel/ns_last_pid").ok()?.trim().parse().ok()
}

/// The process with this id, unless it has exited.
#[cfg(target_os = "linux")]
pub(super) fn look_up(pid: pid_t) -> Option<Process> {
    use std::io::Read;

    let mut line = [0; 1024];
    let length = std::fs::File::open(format!("/proc/{pid}/stat")).ok()?.read(&mut line).ok()?;
    // The program's name, in brackets, may hold any byte. `field` numbers the rest as proc(5) does.
    let after_name = line[..length].rsplit(|byte| *byte == b')').next()?;
    let fields: Vec<&str> = str::from_utf8(after_name).ok()?.split_ascii_whitespace().collect();
    let field = |number: usize| fields.get(number - 3).copied();
    // A process whose first thread has ended shows as a zombie while its other threads run.
    if matches!(field(3)?, "Z" | "X") && matches!(field(20)?, "0" | "1") {
        return None;
    }
    let (parent, session, started) = (field(4)?.parse().ok()?, field(6)?.parse().ok()?, field(22)?.parse().ok()?);
    Some(Process { pid, parent, session, started })
}

/// The id of every process.
#[cfg(target_os = "macos")]
pub(super) fn all_pids() -> Vec<pid_t> {
    // SAFETY: a null buffer asks only for the count.
    let count = unsafe { libc::proc_listallpids(std::ptr::null_mut(), 0) };
    let mut pids: Vec<pid_t> = vec![0; count.max(0) as usize + 256];
    let bytes = size_of_val(pids.as_slice()) as c_int;
    // SAFETY: the buffer is `bytes` long.
    unsafe { libc::proc_listallpids(pids.as_mut_ptr().cast(), bytes) };
    pids.retain(|pid| *pid > 0);
    pids
}

/// The process with this id, unless it has exited.
#[cfg(target_os = "macos")]
pub(super) fn look_up(pid: pid_t) -> Option<Process> {
    let bytes = size_of::<libc::proc_bsdinfo>() as c_int;
    // SAFETY: the structure holds only numbers, so zeroes are valid.
    let mut info: libc::proc_bsdinfo = unsafe { std::mem::zeroed() };
    // SAFETY: the buffer is `bytes` long.
    let filled = unsafe { libc::proc_pidinfo(pid, libc::PROC_PIDTBSDINFO, 0, (&raw mut info).cast(), bytes) };
    if filled != bytes || info.pbi_status == libc::SZOMB {
        return None;
    }
    let started = info.pbi_start_tvsec * 1_000_000 + info.pbi_start_tvusec;
    Some(Process { pid, parent: info.pbi_ppid as pid_t, session: session_of(pid)?, started })
}
