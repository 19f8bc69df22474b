//! Starts a process on macOS, through `sandbox-exec` if it is to be confined.
//!
//! Only portable calls are used, so that tests on Linux build and run this too.

use std::io;
use std::os::fd::RawFd;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::OnceLock;

use libc::pid_t;

use super::launch::{Confinement, Launch, ORIGINAL_FILE_LIMIT, Streams};
use super::profile;

/// Never looked up in `PATH`, which a project may influence.
const SANDBOX_EXEC: &str = "/usr/bin/sandbox-exec";

/// Tries the profile once, since `sandbox-exec` fails inside another sandbox and on a rule that it does not know.
pub(super) fn confinement_status() -> Result<String, String> {
    static STATUS: OnceLock<Result<String, String>> = OnceLock::new();
    let trial = || {
        let arguments = profile::arguments(&["/private/var/empty/hidden".into()], Path::new("/private/var/empty"));
        let mut command = Command::new(SANDBOX_EXEC);
        match command.args(arguments).arg("/usr/bin/true").env_clear().stdin(Stdio::null()).output() {
            Ok(output) if output.status.success() => Ok("sandbox-exec".into()),
            Ok(output) => Err(format!("{SANDBOX_EXEC} failed: {}", String::from_utf8_lossy(&output.stderr).trim())),
            Err(error) => Err(format!("cannot run {SANDBOX_EXEC}: {error}")),
        }
    };
    STATUS.get_or_init(trial).clone()
}

/// Starts the leader of a new session. `confinement` comes with the scratch folder.
pub(super) fn start(
    launch: &Launch,
    streams: Streams,
    confinement: Option<(&Confinement, &Path)>,
) -> io::Result<pid_t> {
    let program = launch.find_program()?;
    let mut command = Command::new(if confinement.is_some() { Path::new(SANDBOX_EXEC) } else { &program });
    if let Some((confinement, scratch)) = confinement {
        confinement_status().map_err(|why| io::Error::other(format!("cannot confine the command: {why}")))?;
        command.args(profile::arguments(&confinement.real_paths(&launch.cwd)?, scratch)).arg(&program);
    } else {
        command.arg0(&launch.program);
    }
    let [stdin, stdout, stderr] = streams;
    command.args(&launch.args).current_dir(&launch.cwd).env_clear().envs(launch.env.iter().cloned());
    command.stdin(stdin).stdout(stdout).stderr(stderr);

    let open = std::fs::read_dir("/dev/fd")?.flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    // Other threads may open more before the fork, and those take the lowest free numbers.
    let highest: RawFd = open.max().unwrap_or(0) + 64;
    let file_limit = ORIGINAL_FILE_LIMIT.get().copied();
    let confined = confinement.is_some();
    // SAFETY: `detach` only makes system calls, as is required between fork and exec.
    unsafe { command.pre_exec(move || detach(highest, file_limit, confined)) };
    Ok(command.spawn()?.id() as pid_t)
}

/// Leaves behind the parent's terminal, descriptors and signal settings.
fn detach(highest: RawFd, file_limit: Option<libc::rlimit>, confined: bool) -> io::Result<()> {
    let no_core = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: plain system calls, whose pointers are to live locals.
    unsafe {
        if libc::setsid() < 0 || (confined && libc::setrlimit(libc::RLIMIT_CORE, &no_core) < 0) {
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
