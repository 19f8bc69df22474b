//! Starts a process on systems other than Linux.
//!
//! Only portable calls are used, so that tests on Linux build and run this too.

use std::io;
use std::os::fd::RawFd;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::Arc;

use libc::pid_t;

use super::launch::{Launch, ORIGINAL_FILE_LIMIT, Sandbox, Streams};

/// Starts the leader of a new session.
pub(super) fn start(launch: &Launch, streams: Streams, sandbox: Option<Arc<dyn Sandbox>>) -> io::Result<pid_t> {
    let mut command = Command::new(launch.find_program()?);
    command.arg0(&launch.program);
    let [stdin, stdout, stderr] = streams;
    command.args(&launch.args).current_dir(&launch.cwd).env_clear().envs(launch.env.iter().cloned());
    command.stdin(stdin).stdout(stdout).stderr(stderr);

    let open = std::fs::read_dir("/dev/fd")?.flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    // Other threads may open more before the fork, and those take the lowest free numbers.
    let highest: RawFd = open.max().unwrap_or(0) + 64;
    let file_limit = ORIGINAL_FILE_LIMIT.get().copied();
    // SAFETY: `detach` only makes system calls, as is required between fork and exec.
    unsafe { command.pre_exec(move || detach(highest, file_limit, sandbox.as_deref())) };
    Ok(command.spawn()?.id() as pid_t)
}

/// Leaves behind the parent's terminal, descriptors and signal settings.
fn detach(highest: RawFd, file_limit: Option<libc::rlimit>, sandbox: Option<&dyn Sandbox>) -> io::Result<()> {
    // SAFETY: plain system calls, whose pointers are to live locals.
    unsafe {
        if libc::setsid() < 0 || sandbox.is_some_and(|sandbox| sandbox.enter().is_err()) {
            return Err(io::Error::last_os_error());
        }
        for descriptor in 3..=highest {
            libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC);
        }
        if let Some(limit) = &file_limit {
            libc::setrlimit(libc::RLIMIT_NOFILE, limit);
        }
        for signal in 1..32 {
            libc::signal(signal, libc::SIG_DFL);
        }
        let mut none: libc::sigset_t = std::mem::zeroed();
        libc::sigemptyset(&mut none);
        libc::sigprocmask(libc::SIG_SETMASK, &none, std::ptr::null_mut());
    }
    Ok(())
}
