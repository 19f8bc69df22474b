//! Confines a process on Linux: with Landlock and seccomp, and in namespaces if it may write.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use crate::bpf::Instruction;
use crate::filter::{self, Architecture};
use crate::layout::{Layout, Overlay, Shared, Substitute};
use crate::mounts::{Kind, Plan};
use crate::namespaces::{Namespaces, overlay_step, run_in_child};
use crate::process::{Launch, Sandbox};
use crate::ruleset::{self, Rights};
use crate::scratch::Scratch;
use crate::steps::{Step, Steps, c_path};

/// `CAP_DAC_READ_SEARCH`, so that root can read what it could.
const ROOT_READS: u32 = 0b100;
/// With `CAP_CHOWN`, `CAP_DAC_OVERRIDE`, `CAP_FOWNER` and `CAP_FSETID`, none of which passes a read-only mount.
const ROOT_WRITES: u32 = 0b1_1111;

struct Prepared<T> {
    steps: Steps,
    rules: OwnedFd,
    filter: &'static [Instruction],
    capabilities: u32,
    /// What must last as long as the command.
    _held: T,
}

impl<T: Send + Sync> Sandbox for Prepared<T> {
    fn enter(&self) -> Result<(), &'static str> {
        self.steps.run()?;
        confine(self.rules.as_raw_fd(), self.filter, self.capabilities)
    }
}

/// `hidden` holds real paths.
pub(crate) fn read_only(launch: &mut Launch, hidden: &[PathBuf], scratch: Scratch) -> io::Result<Arc<dyn Sandbox>> {
    let abi = ruleset::abi().map_err(io::Error::other)?;
    let rules = ruleset::read_only(abi, hidden, scratch.path(), &launch.cwd)?;
    let filter = seccomp_program(abi, false).map_err(io::Error::other)?;
    Ok(Arc::new(Prepared { steps: Steps::default(), rules, filter, capabilities: ROOT_READS, _held: scratch }))
}

/// The namespaces of one container.
pub(crate) struct Isolation(Namespaces);

impl Isolation {
    pub const HAS_OWN_NETWORK: bool = true;

    pub fn new(within: Option<&Mounts>) -> io::Result<Self> {
        Namespaces::with_network(within.map(|mounts| &mounts.0)).map(Self)
    }

    pub fn status() -> Result<(), String> {
        confinement_status()?;
        if ruleset::abi()? < 2 {
            return Err("this kernel's Landlock cannot let files move between folders; use Linux 5.19 or later".into());
        }
        let trial = Self::new(None).and_then(|isolation| {
            let mut steps = isolation.0.joined();
            steps.push(Step::ReadOnly(None));
            run_in_child(&steps)
        });
        trial.map(drop).map_err(|error| format!("user namespaces are refused ({error}); {}", remedy()))
    }

    pub fn socket(&self) -> io::Result<tokio::net::TcpSocket> {
        self.0.socket().map(|socket| tokio::net::TcpSocket::from_std_stream(socket.into()))
    }

    pub fn overlay(&self, overlay: &Overlay, target: &Path) -> io::Result<()> {
        let mut steps = self.0.joined();
        steps.push(overlay_step(overlay, target)?);
        run_in_child(&steps).map(drop)
    }

    pub fn prepare(&self, launch: &mut Launch, layout: &Layout, shared: &Shared) -> io::Result<Arc<dyn Sandbox>> {
        let abi = ruleset::abi().map_err(io::Error::other)?;
        let (plan, rules) = (Plan::new(layout, shared)?, ruleset::contained(abi, &launch.cwd)?);
        let writable = plan.mounts.iter().filter(|mount| mount.kind == Kind::Writable);
        let mut grants: Vec<_> = writable.map(|mount| (mount.target.clone(), Rights::Write)).collect();
        // A right reaches into all that is mounted below, where the host may have sockets.
        grants.extend((!plan.shares_tmp(shared)).then(|| (shared.folder.join("tmp"), Rights::Own)));
        let mut steps = self.0.joined();
        let placeholders = plan.write(&mut steps, shared.substitute)?;
        if Path::new("/dev/pts").is_dir() {
            // Terminals of its own, for tests that need one. The user's stay out of reach.
            let options = c"newinstance,ptmxmode=0666".into();
            steps.push(Step::Mount { kind: c"devpts", target: c"/dev/pts".into(), options });
            grants.extend(["/dev/pts", "/dev/ptmx"].map(|path| (path.into(), Rights::Write)));
        }
        steps.push(Step::Enter(c_path(
            &shared.substitute.map_or_else(|| launch.cwd.clone(), |it| it.shown(&launch.cwd)),
        )?));
        for (path, rights) in grants {
            let rights = rights.bits(abi, path.is_dir());
            steps.push(Step::Allow { ruleset: rules.as_raw_fd(), path: c_path(&path)?, rights });
        }
        let filter = seccomp_program(abi, true).map_err(io::Error::other)?;
        Ok(Arc::new(Prepared { steps, rules, filter, capabilities: ROOT_WRITES, _held: placeholders }))
    }
}

/// The namespaces of one view.
pub(crate) struct Mounts(Namespaces);

impl Mounts {
    pub fn new(substitute: &Substitute, overlays: &[Overlay], lent: &[PathBuf]) -> io::Result<Self> {
        let namespaces = Namespaces::with_mounts()?;
        let mut steps = namespaces.joined();
        for overlay in overlays {
            steps.push(overlay_step(overlay, &substitute.real(&overlay.folder))?);
        }
        for file in lent {
            let copy = steps.copy(file)?;
            steps.push(Step::ReadOnly(Some(copy)));
            steps.attach(copy, &substitute.real(file))?;
        }
        steps.copy(&substitute.copy).and_then(|copy| steps.attach(copy, &substitute.project))?;
        run_in_child(&steps).map(|_| Self(namespaces))
    }

    pub fn entered(&self, cwd: &Path) -> io::Result<Arc<dyn Sandbox>> {
        let mut steps = self.0.joined();
        steps.push(Step::Enter(c_path(cwd)?));
        Ok(Arc::new(Entered(steps)))
    }
}

struct Entered(Steps);

impl Sandbox for Entered {
    fn enter(&self) -> Result<(), &'static str> {
        self.0.run()
    }
}

/// What would let this machine's user make namespaces.
fn remedy() -> String {
    let settings = [
        ("kernel.apparmor_restrict_unprivileged_userns", "1", "0"),
        ("kernel.unprivileged_userns_clone", "0", "1"),
        ("user.max_user_namespaces", "0", "15000"),
    ];
    let value_of = |name: &str| std::fs::read_to_string(format!("/proc/sys/{}", name.replace('.', "/")));
    match settings.into_iter().find(|(name, refusing, _)| value_of(name).is_ok_and(|it| it.trim() == *refusing)) {
        Some((name, _, allowing)) => format!("allow them with `sudo sysctl {name}={allowing}`"),
        None => "in a container, allow them in its seccomp and AppArmor profiles".into(),
    }
}

pub(crate) fn confinement_status() -> Result<String, String> {
    let abi = ruleset::abi()?;
    seccomp_program(abi, false)?;
    Ok(format!("Landlock (ABI {abi}) and seccomp"))
}

fn seccomp_program(abi: i32, is_contained: bool) -> Result<&'static [Instruction], String> {
    static PROGRAMS: [[OnceLock<Vec<Instruction>>; 2]; 10] = [const { [const { OnceLock::new() }; 2] }; 10];
    let architecture = Architecture::native().ok_or("confinement needs an x86_64 or aarch64 processor")?;
    let refuse = libc::SECCOMP_RET_ERRNO;
    // SAFETY: only reads the number behind the pointer.
    if unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_GET_ACTION_AVAIL, 0usize, &raw const refuse) } != 0 {
        return Err(format!("this kernel offers no seccomp filters ({})", io::Error::last_os_error()));
    }
    let rules = || if is_contained { filter::contained_rules(abi) } else { filter::rules(abi) };
    // The filters are the same from ABI 9 on.
    Ok(PROGRAMS[abi.clamp(0, 9) as usize][usize::from(is_contained)]
        .get_or_init(|| filter::program(architecture, rules())))
}

/// Confines the calling process for good.
fn confine(rules: RawFd, program: &[Instruction], capabilities: u32) -> Result<(), &'static str> {
    const CAPABILITY_VERSION_3: u32 = 0x2008_0522;
    fn check(step: &'static str, result: impl Into<libc::c_long>) -> Result<(), &'static str> {
        if result.into() < 0 { Err(step) } else { Ok(()) }
    }
    let mut header = [CAPABILITY_VERSION_3, 0];
    // Effective, permitted and inheritable sets: their low halves, then their high halves.
    let mut held = [0u32; 6];
    let no_core = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    let program = libc::sock_fprog { len: program.len() as u16, filter: program.as_ptr().cast_mut().cast() };

    // SAFETY: plain system calls. Each pointer is to a live value with the layout that the kernel expects.
    unsafe {
        check("core files", libc::setrlimit(libc::RLIMIT_CORE, &no_core))?;
        // This also stops `execve` from giving root its capabilities back.
        check("no_new_privs", libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1usize, 0usize, 0usize, 0usize))?;
        check("capabilities", libc::syscall(libc::SYS_capget, header.as_mut_ptr(), held.as_mut_ptr()))?;
        let kept = [held[0] & capabilities, held[1] & capabilities, 0, 0, 0, 0];
        check("capabilities", libc::syscall(libc::SYS_capset, header.as_mut_ptr(), kept.as_ptr()))?;
        check("Landlock", libc::syscall(libc::SYS_landlock_restrict_self, rules, 0usize))?;
        let installed = libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, 0usize, &raw const program);
        check("seccomp", installed)?;
    }
    Ok(())
}
