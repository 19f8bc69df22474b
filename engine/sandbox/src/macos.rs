//! Confines a process on macOS, by starting it through `sandbox-exec`.
//!
//! Only portable calls are used, so that tests on Linux build and run this too.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Arc, OnceLock};

use crate::layout::{Layout, Overlay, Shared, Substitute};
use crate::process::{Launch, Sandbox};
use crate::profile;
use crate::scratch::Scratch;

/// Never looked up in `PATH`, which a project may influence.
const SANDBOX_EXEC: &str = "/usr/bin/sandbox-exec";

/// Tries the profile once, since `sandbox-exec` fails inside another sandbox and on a rule that it does not know.
pub(crate) fn confinement_status() -> Result<String, String> {
    static STATUS: OnceLock<Result<String, String>> = OnceLock::new();
    let trial = || {
        let arguments = profile::arguments(&["/private/var/empty/hidden".into()], Path::new("/private/var/empty"));
        let mut command = Command::new(SANDBOX_EXEC);
        match command.args(arguments).arg("/usr/bin/true").env_clear().stdin(Stdio::null()).output() {
            Ok(output) if output.status.success() => Ok("sandbox-exec".into()),
            Ok(output) => Err(format!("{SANDBOX_EXEC} failed: {}", rhagent_core::text::decode(&output.stderr).trim())),
            Err(error) => Err(format!("cannot run {SANDBOX_EXEC}: {error}")),
        }
    };
    STATUS.get_or_init(trial).clone()
}

struct Prepared {
    _scratch: Option<Scratch>,
}

impl Sandbox for Prepared {
    fn enter(&self) -> Result<(), &'static str> {
        let no_core = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
        // SAFETY: a plain system call, whose pointer is to a live local.
        if unsafe { libc::setrlimit(libc::RLIMIT_CORE, &no_core) } < 0 { Err("core files") } else { Ok(()) }
    }
}

/// `hidden` holds real paths.
pub(crate) fn read_only(launch: &mut Launch, hidden: &[PathBuf], scratch: Scratch) -> io::Result<Arc<dyn Sandbox>> {
    wrap(launch, profile::arguments(hidden, scratch.path()), Some(scratch))
}

fn wrap(launch: &mut Launch, arguments: Vec<OsString>, scratch: Option<Scratch>) -> io::Result<Arc<dyn Sandbox>> {
    confinement_status().map_err(io::Error::other)?;
    let program = launch.find_program()?.into();
    launch.args.splice(..0, arguments.into_iter().chain([program]));
    launch.program = SANDBOX_EXEC.into();
    Ok(Arc::new(Prepared { _scratch: scratch }))
}

/// There are no namespaces here, so a container is only a profile.
pub(crate) struct Isolation;

impl Isolation {
    pub const HAS_OWN_NETWORK: bool = false;

    pub fn new(_within: Option<&Mounts>) -> io::Result<Self> {
        Ok(Self)
    }

    pub fn status() -> Result<(), String> {
        confinement_status().map(drop)
    }

    pub fn socket(&self) -> io::Result<tokio::net::TcpSocket> {
        tokio::net::TcpSocket::new_v4()
    }

    pub fn overlay(&self, _overlay: &Overlay, _target: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn prepare(&self, launch: &mut Launch, layout: &Layout, shared: &Shared) -> io::Result<Arc<dyn Sandbox>> {
        wrap(launch, profile::contained_arguments(layout, &shared.ports), None)
    }
}

/// No process has mounts of its own here, so there are no views.
pub(crate) enum Mounts {}

impl Mounts {
    pub fn new(_substitute: &Substitute, _overlays: &[Overlay], _lent: &[PathBuf]) -> io::Result<Self> {
        Err(io::Error::other("this system has no mount namespaces"))
    }

    pub fn entered(&self, _cwd: &Path) -> io::Result<Arc<dyn Sandbox>> {
        match *self {}
    }
}
