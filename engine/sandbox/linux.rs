//! Confines a process on Linux, with Landlock and seccomp.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use super::bpf::Instruction;
use super::filter::{self, Architecture};
use super::ruleset;
use super::scratch::Scratch;
use crate::process::{Launch, Sandbox};

struct Prepared {
    rules: OwnedFd,
    filter: &'static [Instruction],
    _scratch: Scratch,
}

impl Sandbox for Prepared {
    fn enter(&self) -> Result<(), &'static str> {
        confine(self.rules.as_raw_fd(), self.filter)
    }
}

/// `hidden` holds real paths.
pub(super) fn prepare(launch: &mut Launch, hidden: &[PathBuf], scratch: Scratch) -> io::Result<Arc<dyn Sandbox>> {
    let abi = ruleset::abi().map_err(io::Error::other)?;
    let rules = ruleset::build(abi, hidden, scratch.path(), &launch.cwd)?;
    Ok(Arc::new(Prepared { rules, filter: seccomp_program(abi).map_err(io::Error::other)?, _scratch: scratch }))
}

pub(super) fn confinement_status() -> Result<String, String> {
    let abi = ruleset::abi()?;
    seccomp_program(abi)?;
    Ok(format!("Landlock (ABI {abi}) and seccomp"))
}

fn seccomp_program(abi: i32) -> Result<&'static [Instruction], String> {
    static PROGRAMS: [OnceLock<Vec<Instruction>>; 7] = [const { OnceLock::new() }; 7];
    let architecture = Architecture::native().ok_or("confinement needs an x86_64 or aarch64 processor")?;
    let refuse = libc::SECCOMP_RET_ERRNO;
    // SAFETY: only reads the number behind the pointer.
    if unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_GET_ACTION_AVAIL, 0usize, &raw const refuse) } != 0 {
        return Err(format!("this kernel offers no seccomp filters ({})", io::Error::last_os_error()));
    }
    // The filter is the same from ABI 6 on.
    Ok(PROGRAMS[abi.clamp(0, 6) as usize].get_or_init(|| filter::program(architecture, abi)))
}

/// Confines the calling process for good.
fn confine(rules: RawFd, program: &[Instruction]) -> Result<(), &'static str> {
    const CAPABILITY_VERSION_3: u32 = 0x2008_0522;
    const DAC_READ_SEARCH: u32 = 1 << 2;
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
        let kept = [held[0] & DAC_READ_SEARCH, held[1] & DAC_READ_SEARCH, 0, 0, 0, 0];
        check("capabilities", libc::syscall(libc::SYS_capset, header.as_mut_ptr(), kept.as_ptr()))?;
        check("Landlock", libc::syscall(libc::SYS_landlock_restrict_self, rules, 0usize))?;
        let installed = libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, 0usize, &raw const program);
        check("seccomp", installed)?;
    }
    Ok(())
}
