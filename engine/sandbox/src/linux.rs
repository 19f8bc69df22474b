//! Confines a process on Linux: with Landlock and seccomp, and with a broker if it may write.

use std::io::{self, PipeWriter};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock, mpsc};
use std::thread::JoinHandle;

use libc::pid_t;
use parking_lot::Mutex;

use crate::bpf::Instruction;
use crate::broker::{Broker, Zones};
use crate::filter::{self, Architecture};
use crate::layout::{Held, Layout, Setup};
pub(crate) use crate::namespaces::{Mounts, view_status};
use crate::process::{Confinement, Launch, Sandbox, Start, set_signal_mask, succeeds};
use crate::proxy::{Permit, Proxy};
use crate::ruleset;
pub(crate) use crate::ruleset::keeps_inodes;
use crate::scratch::Scratch;
use crate::steps::Steps;

/// `CAP_DAC_READ_SEARCH`, so that root can read what it could.
const ROOT_READS: u32 = 0b100;
/// With `CAP_CHOWN`, `CAP_DAC_OVERRIDE`, `CAP_FOWNER` and `CAP_FSETID`, none of which passes the broker.
const ROOT_WRITES: u32 = 0b1_1111;

struct ReadOnly {
    rules: OwnedFd,
    filter: &'static [Instruction],
    _scratch: Scratch,
}

impl Sandbox for ReadOnly {
    fn enter(&self) -> Result<(), &'static str> {
        restrict(&self.rules, ROOT_READS)?;
        install(self.filter, 0).map(drop)
    }
}

/// `hidden` holds real paths.
pub(crate) fn read_only(launch: &mut Launch, hidden: &[PathBuf], scratch: Scratch) -> io::Result<Arc<dyn Sandbox>> {
    let abi = ruleset::abi().map_err(io::Error::other)?;
    let rules = ruleset::read_only(abi, hidden, scratch.path(), &launch.cwd)?;
    let filter = seccomp_program(abi, false).map_err(io::Error::other)?;
    Ok(Arc::new(ReadOnly { rules, filter, _scratch: scratch }))
}

struct Brokered {
    steps: Steps,
    rules: OwnedFd,
    filter: &'static [Instruction],
    /// The child leaves its number here, having opened it among our descriptors.
    listener: Arc<AtomicI32>,
    /// The broker, and the rules of its own thread.
    unstarted: Mutex<Option<(Broker, OwnedFd)>>,
    /// Its thread, which ends when the pipe is closed.
    started: OnceLock<(PipeWriter, JoinHandle<()>)>,
    _held: Held,
}

pub(crate) fn contained(
    _: &mut Launch,
    layout: &Layout,
    setup: &Setup,
    mounts: Option<&Mounts>,
    held: Held,
) -> io::Result<Arc<dyn Sandbox>> {
    let abi = ruleset::abi().map_err(io::Error::other)?;
    let root = mounts.map_or_else(|| Ok(std::fs::File::open("/")?.into()), |mounts| mounts.root.try_clone())?;
    let zones = Zones::new(layout, setup);
    let own_rules = ruleset::of_broker(abi, &root, &zones.writable_folders())?;
    Ok(Arc::new(Brokered {
        steps: mounts.map(|mounts| mounts.entering(&setup.cwd)).transpose()?.unwrap_or_default(),
        rules: ruleset::brokered(abi)?,
        filter: seccomp_program(abi, true).map_err(io::Error::other)?,
        listener: Arc::new((-1).into()),
        unstarted: Some((Broker::new(root, zones, setup)?, own_rules)).into(),
        started: OnceLock::new(),
        _held: held,
    }))
}

impl Sandbox for Brokered {
    fn enter(&self) -> Result<(), &'static str> {
        // Without the second flag, a signal would make the caller repeat a call that the broker has already made.
        let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
        self.steps.run()?;
        restrict(&self.rules, ROOT_WRITES)?;
        install(self.filter, flags).map(|listener| self.listener.store(listener, Relaxed))
    }

    fn start(&self, start: Start) -> io::Result<pid_t> {
        let (broker, rules) = self.unstarted.lock().take().ok_or(io::ErrorKind::AlreadyExists)?;
        let (listener, (stopped, stop), (report, started)) = (self.listener.clone(), io::pipe()?, mpsc::channel());
        let thread = std::thread::Builder::new().name("sandbox-broker".into()).spawn(move || {
            set_signal_mask(u64::MAX);
            let failure =
                |step| io::Error::other(format!("cannot confine the broker: {step}: {}", io::Error::last_os_error()));
            let leader = restrict(&rules, ROOT_WRITES).map_err(failure).and_then(|()| start());
            // SAFETY: the child opened it in our table, and nothing else takes it.
            let listener =
                Some(listener.load(Relaxed)).filter(|it| *it >= 0).map(|it| unsafe { OwnedFd::from_raw_fd(it) });
            if let (Ok(()), Some(listener)) = (report.send(leader), listener) {
                broker.serve(listener, stopped);
            }
        })?;
        self.started.get_or_init(|| (stop, thread));
        started.recv().map_err(io::Error::other)?
    }
}

impl Drop for Brokered {
    fn drop(&mut self) {
        if let Some((mut stop, thread)) = self.started.take() {
            // A child that is just being started has a copy of the pipe, so closing it is not enough.
            let _ = io::Write::write(&mut stop, b".");
            let _ = thread.join();
        }
    }
}

/// Starts a program under a broker, since much besides the kernel's version can stand in the way.
pub(crate) fn container_status() -> Result<(), String> {
    struct Trial;
    impl Confinement for Trial {
        fn prepare(&self, launch: &mut Launch) -> io::Result<Arc<dyn Sandbox>> {
            let (proxy, permit) = (&Arc::new(Proxy::default()), Arc::new(Permit::default()));
            let (cwd, leftovers, reserved_ports) = (launch.cwd.clone(), &Arc::default(), &[]);
            let setup = Setup { cwd, substitute: None, proxy, permit, reserved_ports, leftovers };
            contained(launch, &Layout::default(), &setup, None, Box::new(()))
        }
    }
    confinement_status()?;
    if ruleset::abi()? < 2 {
        return Err("this kernel's Landlock cannot let files move between folders; use Linux 5.19 or later".into());
    }
    let launch = Launch::new(&["/bin/sh", "-c", "cd /dev && : >null"], Path::new("/"));
    match succeeds(Launch { env: Vec::new(), confinement: Some(Arc::new(Trial)), ..launch }) {
        Ok(true) => Ok(()),
        Ok(false) => Err("rhagent may not read its own commands' system calls; set kernel.yama.ptrace_scope to 1, \
                          or in a container, allow process_vm_readv"
            .into()),
        Err(error) if error.to_string().contains(&io::Error::from_raw_os_error(libc::EBUSY).to_string()) => {
            Err("another program already supervises system calls here, as another sandbox does, or WSL2 with \
                 networkingMode=mirrored"
                .into())
        }
        Err(error) => Err(error.to_string()),
    }
}

pub(crate) fn confinement_status() -> Result<String, String> {
    let abi = ruleset::abi()?;
    seccomp_program(abi, false)?;
    Ok(format!("Landlock (ABI {abi}) and seccomp"))
}

fn seccomp_program(abi: i32, is_brokered: bool) -> Result<&'static [Instruction], String> {
    static PROGRAMS: [[OnceLock<Vec<Instruction>>; 2]; 7] = [const { [const { OnceLock::new() }; 2] }; 7];
    let architecture = Architecture::native().ok_or("confinement needs an x86_64 or aarch64 processor")?;
    let refuse = libc::SECCOMP_RET_ERRNO;
    // SAFETY: only reads the number behind the pointer.
    if unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_GET_ACTION_AVAIL, 0usize, &raw const refuse) } != 0 {
        return Err(format!("this kernel offers no seccomp filters ({})", io::Error::last_os_error()));
    }
    let rules = || if is_brokered { filter::brokered_rules(abi) } else { filter::rules(abi) };
    // The filters are the same from ABI 6 on.
    Ok(PROGRAMS[abi.clamp(0, 6) as usize][usize::from(is_brokered)]
        .get_or_init(|| filter::program(architecture, rules())))
}

fn check(step: &'static str, result: impl Into<libc::c_long>) -> Result<RawFd, &'static str> {
    Some(result.into() as RawFd).filter(|result| *result >= 0).ok_or(step)
}

/// Holds the calling thread to `rules` and `capabilities` for good.
fn restrict(rules: &OwnedFd, capabilities: u32) -> Result<(), &'static str> {
    const CAPABILITY_VERSION_3: u32 = 0x2008_0522;
    let mut header = [CAPABILITY_VERSION_3, 0];
    // Effective, permitted and inheritable sets: their low halves, then their high halves.
    let mut held = [0u32; 6];
    // SAFETY: plain system calls. Each pointer is to a live value with the layout that the kernel expects.
    unsafe {
        // This also stops `execve` from giving root its capabilities back.
        check("no_new_privs", libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1usize, 0usize, 0usize, 0usize))?;
        check("capabilities", libc::syscall(libc::SYS_capget, header.as_mut_ptr(), held.as_mut_ptr()))?;
        let kept = [held[0] & capabilities, held[1] & capabilities, 0, 0, 0, 0];
        check("capabilities", libc::syscall(libc::SYS_capset, header.as_mut_ptr(), kept.as_ptr()))?;
        check("Landlock", libc::syscall(libc::SYS_landlock_restrict_self, rules.as_raw_fd(), 0usize)).map(drop)
    }
}

/// Filters the calling process's system calls for good, and gives the listener if `flags` ask for one.
fn install(program: &[Instruction], flags: libc::c_ulong) -> Result<RawFd, &'static str> {
    let no_core = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    let program = libc::sock_fprog { len: program.len() as u16, filter: program.as_ptr().cast_mut().cast() };
    // SAFETY: plain system calls. Each pointer is to a live value with the layout that the kernel expects.
    unsafe {
        check("core files", libc::setrlimit(libc::RLIMIT_CORE, &no_core))?;
        check("seccomp", libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &raw const program))
    }
}
