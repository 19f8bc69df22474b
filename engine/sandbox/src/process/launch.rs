//! Describes a process to start, and resolves the names in that description.
//!
//! A child gets only what its `Launch` lists: no inherited variable, descriptor or terminal.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

/// Nobody is at a child's keyboard, so nothing may wait for an editor, a pager or a password.
const UNATTENDED: [(&str, &str); 6] = [
    ("GIT_EDITOR", "true"),
    ("EDITOR", "false"),
    ("VISUAL", "false"),
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("GIT_TERMINAL_PROMPT", "0"),
];

/// A process to start. It has no `Debug`, because its environment may hold keys.
#[derive(Clone)]
pub struct Launch {
    /// A path, or a name to look up in the `PATH` of `env`.
    pub program: OsString,
    /// The arguments after the program's name.
    pub args: Vec<OsString>,
    /// The working directory.
    pub cwd: PathBuf,
    /// The whole environment. Of two entries with one name, the later wins.
    pub env: Vec<(OsString, OsString)>,
    /// Whether stdin is a pipe. Otherwise it is `/dev/null`.
    pub stdin: bool,
    /// Whether stderr shares stdout's pipe.
    pub merge_output: bool,
    /// If set, the process runs confined or not at all.
    pub confinement: Option<Arc<dyn Confinement>>,
}

/// A way to restrict a child.
pub trait Confinement: Send + Sync {
    /// Gets ready for one child, in the parent. It may change the launch, as to wrap it in another program.
    fn prepare(&self, launch: &mut Launch) -> io::Result<Arc<dyn Sandbox>>;
}

/// The restrictions of one child. It is dropped when that child and its jobs have ended.
pub trait Sandbox: Send + Sync {
    /// Restricts the calling process for good. On failure it names the step, and leaves the cause in `errno`.
    ///
    /// It runs between fork and exec, so it must not allocate, lock or panic.
    fn enter(&self) -> Result<(), &'static str>;

    /// Starts the child, from whichever thread must be its parent.
    fn start(&self, start: Start) -> io::Result<libc::pid_t> {
        start()
    }
}

/// Starts a child, and gives its id.
pub type Start = Box<dyn FnOnce() -> io::Result<libc::pid_t> + Send>;

/// The child's ends of stdin, stdout and stderr.
pub(super) type Streams = [OwnedFd; 3];

/// The limit on open files from before [`raise_open_file_limit`], which children get back: `select` fails on
/// descriptors above 1,023.
pub(super) static ORIGINAL_FILE_LIMIT: OnceLock<libc::rlimit> = OnceLock::new();

/// Lets this process open as many files as the system allows. For the binary only.
pub fn raise_open_file_limit() {
    // macOS reports no hard limit, yet refuses a soft one above its OPEN_MAX.
    let ceiling = if cfg!(target_os = "macos") { 10_240 } else { 1 << 20 };
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the pointer is to a live local.
    if unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) } == 0 {
        ORIGINAL_FILE_LIMIT.get_or_init(|| limit);
        limit.rlim_cur = limit.rlim_max.min(ceiling).max(limit.rlim_cur);
        // SAFETY: the pointer is to a live local. A refusal leaves the old limit, which still works.
        unsafe { libc::setrlimit(libc::RLIMIT_NOFILE, &limit) };
    }
}

impl Launch {
    /// `argv` with this process's environment, no input, and one pipe for output and errors.
    pub fn new(argv: &[impl AsRef<OsStr>], cwd: &Path) -> Self {
        let mut argv = argv.iter().map(OsString::from);
        let unattended = UNATTENDED.map(|(name, value)| (name.into(), value.into()));
        Self {
            program: argv.next().unwrap_or_default(),
            args: argv.collect(),
            cwd: cwd.to_owned(),
            env: std::env::vars_os().chain(unattended).collect(),
            stdin: false,
            merge_output: true,
            confinement: None,
        }
    }

    /// The file to execute, as an absolute path.
    pub fn find_program(&self) -> io::Result<PathBuf> {
        let cwd = std::path::absolute(&self.cwd)?;
        if self.program.as_bytes().contains(&b'/') {
            return Ok(cwd.join(&self.program));
        }
        let path = self.env.iter().rfind(|(name, _)| name == "PATH");
        std::env::split_paths(path.map_or(OsStr::new("/usr/bin:/bin"), |(_, value)| value))
            .map(|folder| cwd.join(folder).join(&self.program))
            .find(|file| file.metadata().is_ok_and(|about| about.is_file() && about.permissions().mode() & 0o111 != 0))
            .ok_or_else(|| {
                io::Error::new(io::ErrorKind::NotFound, format!("`{}` is not in PATH", self.program.display()))
            })
    }
}

/// Whether this process was started to outlive its terminal, as by `nohup`.
pub fn is_hangup_ignored() -> bool {
    // SAFETY: a zeroed `sigaction` is valid, and with no new action the call only writes the current one into it.
    unsafe {
        let mut current: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGHUP, std::ptr::null(), &mut current) == 0 && current.sa_sigaction == libc::SIG_IGN
    }
}
