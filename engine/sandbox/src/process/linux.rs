//! Starts a process on Linux, confining it before it executes anything.
//!
//! The child borrows this process's memory until `execve`, as with `vfork`, which saves copying page tables. So
//! everything is prepared first, and the child only makes system calls: it must not allocate, lock or panic.

use std::collections::BTreeMap;
use std::ffi::{CString, OsStr, c_char, c_void};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;
use std::{io, ptr};

use libc::{c_int, c_long, pid_t};

use super::launch::{Launch, ORIGINAL_FILE_LIMIT, Sandbox, Streams};

const STACK_BYTES: usize = 64 * 1024;

/// Everything that the child needs, and its report of a failure.
struct Plan {
    program: CString,
    cwd: CString,
    argv: Vec<*const c_char>,
    envp: Vec<*const c_char>,
    streams: [RawFd; 3],

    file_limit: Option<libc::rlimit>,
    sandbox: Option<Arc<dyn Sandbox>>,
    failure: Option<Failure>,
}

#[derive(Clone, Copy)]
struct Failure {
    step: Step,
    errno: c_int,
}

#[derive(Clone, Copy)]
enum Step {
    Prepare,
    EnterFolder,
    Confine(&'static str),
    Execute,
}

/// A descriptor that stays with a process even if its id is reused. Kernels before 5.3 have none.
pub(super) fn open_pidfd(pid: pid_t) -> Option<OwnedFd> {
    // SAFETY: takes plain numbers.
    let handle = unsafe { libc::syscall(libc::SYS_pidfd_open, pid, 0usize) };
    // SAFETY: the descriptor is new, so nothing else owns it.
    (handle >= 0).then(|| unsafe { OwnedFd::from_raw_fd(handle as RawFd) })
}

/// Starts the leader of a new session.
pub(super) fn start(launch: &Launch, streams: Streams, sandbox: Option<Arc<dyn Sandbox>>) -> io::Result<pid_t> {
    let args = [&launch.program].into_iter().chain(&launch.args).map(|arg| c_string(arg.as_bytes()));
    let args = args.collect::<io::Result<Vec<_>>>()?;
    let env: BTreeMap<&OsStr, &OsStr> = launch.env.iter().map(|(name, value)| (&**name, &**value)).collect();
    let env = env.iter().map(|(name, value)| c_string([name.as_bytes(), value.as_bytes()].join(&b'=')));
    let env = env.collect::<io::Result<Vec<_>>>()?;
    let pointers = |strings: &[CString]| strings.iter().map(|string| string.as_ptr()).chain([ptr::null()]).collect();
    let mut plan = Plan {
        program: c_string(launch.find_program()?.as_os_str().as_bytes())?,
        cwd: c_string(launch.cwd.as_os_str().as_bytes())?,
        argv: pointers(&args),
        envp: pointers(&env),
        streams: streams.each_ref().map(AsRawFd::as_raw_fd),

        file_limit: ORIGINAL_FILE_LIMIT.get().copied(),
        sandbox,
        failure: None,
    };

    let pid = clone_and_execute(&mut plan)?;
    let Some(Failure { step, errno }) = plan.failure else { return Ok(pid) };
    // SAFETY: the status pointer may be null. The child is already exiting.
    while unsafe { libc::waitpid(pid, ptr::null_mut(), 0) } < 0 && last_errno() == libc::EINTR {}
    let cause = io::Error::from_raw_os_error(errno);
    Err(match step {
        Step::Prepare => io::Error::new(cause.kind(), format!("cannot prepare the process: {cause}")),
        Step::EnterFolder => io::Error::new(cause.kind(), format!("cannot enter {}: {cause}", launch.cwd.display())),
        Step::Confine(part) => io::Error::other(format!("cannot confine the command: {part}: {cause}")),
        Step::Execute => io::Error::new(cause.kind(), format!("cannot run `{}`: {cause}", launch.program.display())),
    })
}

fn c_string(bytes: impl Into<Vec<u8>>) -> io::Result<CString> {
    CString::new(bytes).map_err(|_| io::Error::new(io::ErrorKind::InvalidInput, "a command cannot hold a NUL byte"))
}

/// Returns once the child has executed the program or failed to.
fn clone_and_execute(plan: &mut Plan) -> io::Result<pid_t> {
    extern "C" fn child(plan: *mut c_void) -> c_int {
        // SAFETY: this is the `Plan` passed below, whose thread is suspended until we execute or exit.
        let plan = unsafe { &mut *plan.cast::<Plan>() };
        plan.failure = plan.become_the_program().err();
        127
    }

    // `u128` gives the alignment that a stack needs.
    let mut stack = Box::<[u128]>::new_uninit_slice(STACK_BYTES / size_of::<u128>());
    let top = stack.as_mut_ptr_range().end;
    // One of our handlers must not run in the child, on our memory.
    let blocked = set_signal_mask(u64::MAX);
    // A sandbox may open a descriptor in the child that is meant for us.
    let files = if plan.sandbox.is_some() { libc::CLONE_FILES } else { 0 };
    let flags = libc::CLONE_VM | libc::CLONE_VFORK | files | libc::SIGCHLD;
    // SAFETY: the stack and the plan outlive the child's use of them, which ends before this call returns.
    let pid = unsafe { libc::clone(child, top.cast(), flags, ptr::from_mut(plan).cast()) };
    let started = if pid < 0 { Err(io::Error::last_os_error()) } else { Ok(pid) };
    set_signal_mask(blocked);
    started
}

/// Sets this thread's mask and returns the old one. The C library's wrapper would leave out its own signals.
pub fn set_signal_mask(mask: u64) -> u64 {
    let mut old = 0u64;
    // SAFETY: both pointers are to live sets of the stated size.
    unsafe { libc::syscall(libc::SYS_rt_sigprocmask, libc::SIG_SETMASK, &raw const mask, &raw mut old, 8usize) };
    old
}

fn last_errno() -> c_int {
    io::Error::last_os_error().raw_os_error().unwrap_or(libc::EIO)
}

fn check(step: Step, result: impl Into<c_long>) -> Result<c_long, Failure> {
    let result = result.into();
    if result < 0 { Err(Failure { step, errno: last_errno() }) } else { Ok(result) }
}

impl Plan {
    /// Runs in the child, and returns only on failure.
    fn become_the_program(&self) -> Result<(), Failure> {
        // SAFETY: plain system calls that change only the child. Each pointer is to a local or into the plan, and
        // `argv` and `envp` end in null. Four zero words are the kernel's form of the default signal action.
        unsafe {
            for signal in 1..=64usize {
                libc::syscall(libc::SYS_rt_sigaction, signal, [0u64; 4].as_ptr(), 0usize, 8usize);
            }
            check(Step::Prepare, libc::setsid())?;
            check(Step::EnterFolder, libc::chdir(self.cwd.as_ptr()))?;
            let mut streams = self.streams;
            if let Some(sandbox) = &self.sandbox {
                sandbox.enter().map_err(|part| Failure { step: Step::Confine(part), errno: last_errno() })?;
                // This closes nothing. It is the one way to stop sharing descriptors that every filter allows.
                let (last, unshare) = (u32::MAX as usize, libc::CLOSE_RANGE_UNSHARE as usize);
                check(Step::Confine("closing descriptors"), libc::syscall(libc::SYS_close_range, last, last, unshare))?;
            }

            // If the host closed its own stdin, a stream may sit where another one has to go.
            for stream in streams.iter_mut().filter(|stream| **stream < 3) {
                *stream = check(Step::Prepare, libc::fcntl(*stream, libc::F_DUPFD_CLOEXEC, 3))? as RawFd;
            }
            for (place, stream) in (0..).zip(streams) {
                check(Step::Prepare, libc::dup2(stream, place))?;
            }
            // Every kernel with Landlock has this call. On older ones, close-on-exec has to do.
            let closed = libc::syscall(libc::SYS_close_range, 3usize, u32::MAX as usize, 0usize);
            if self.sandbox.is_some() {
                check(Step::Confine("closing descriptors"), closed)?;
            }
            if let Some(limit) = &self.file_limit {
                libc::setrlimit(libc::RLIMIT_NOFILE, limit);
            }

            set_signal_mask(0);
            check(Step::Execute, libc::execve(self.program.as_ptr(), self.argv.as_ptr(), self.envp.as_ptr()))?;
        }
        Ok(())
    }
}
