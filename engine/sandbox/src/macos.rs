//! Confines a process on macOS, by starting it through `sandbox-exec`.
//!
//! Only portable calls are used, so that tests on Linux build and run this too.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Arc, OnceLock};

use crate::layout::{Held, Layout, Overlay, Setup, Substitute};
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
    _held: Held,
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
    wrap(launch, profile::arguments(hidden, scratch.path()), Box::new(scratch))
}

fn wrap(launch: &mut Launch, arguments: Vec<OsString>, held: Held) -> io::Result<Arc<dyn Sandbox>> {
    confinement_status().map_err(io::Error::other)?;
    let program = launch.find_program()?.into();
    launch.args.splice(..0, arguments.into_iter().chain([program]));
    launch.program = SANDBOX_EXEC.into();
    Ok(Arc::new(Prepared { _held: held }))
}

pub(crate) fn container_status() -> Result<(), String> {
    confinement_status().map(drop)
}

/// There is no broker here, so a container is only a profile.
pub(crate) fn contained(
    launch: &mut Launch,
    layout: &Layout,
    setup: &Setup,
    _mounts: Option<&Mounts>,
    held: Held,
) -> io::Result<Arc<dyn Sandbox>> {
    let hosts = setup.permit.hosts.lock();
    let listed = hosts.iter().filter_map(|rule| rule.loopback().and(rule.port));
    let ports: Vec<u16> = listed.chain([setup.proxy.port]).collect();
    wrap(launch, profile::contained_arguments(layout, &ports, setup.reserved_ports), held)
}

/// The profile goes by paths.
pub(crate) fn keeps_inodes(_path: &Path) -> bool {
    true
}

pub(crate) fn view_status() -> Result<(), String> {
    Mounts::within(None).map(drop).map_err(|error| error.to_string())
}

/// No process has mounts of its own here, so there are no views and no overlays.
pub(crate) enum Mounts {}

impl Mounts {
    pub fn within(_outer: Option<&Self>) -> io::Result<Self> {
        Err(io::Error::other("this system has no mount namespaces"))
    }

    pub fn of_view(_substitute: &Substitute, _overlays: &[Overlay], _lent: &[PathBuf]) -> io::Result<Self> {
        Self::within(None)
    }

    pub fn overlay(&self, _overlay: &Overlay, _kept: &[PathBuf]) -> io::Result<()> {
        match *self {}
    }

    pub fn entered(&self, _cwd: &Path) -> io::Result<Arc<dyn Sandbox>> {
        match *self {}
    }
}
