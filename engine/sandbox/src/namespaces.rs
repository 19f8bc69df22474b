//! Makes Linux namespaces that outlive any one command. Descriptors hold them, so no process has to.
//!
//! A program with threads cannot enter a user namespace, so a short-lived child does each piece of work there.

use std::ffi::{CStr, CString, c_int, c_void};
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::layout::Overlay;
use crate::process::set_signal_mask;
use crate::steps::{Step, Steps, c_path};

/// A user namespace first, then those that it owns.
pub(crate) struct Namespaces(Vec<OwnedFd>);

impl Namespaces {
    /// Mounts of its own.
    pub fn with_mounts() -> io::Result<Self> {
        Self::new(None, libc::CLONE_NEWNS, &[c"/proc/self/ns/mnt"])
    }

    /// Also a network that has only loopback. The mounts start as those of `outer`.
    pub fn with_network(outer: Option<&Self>) -> io::Result<Self> {
        let kinds = libc::CLONE_NEWNS | libc::CLONE_NEWNET | libc::CLONE_NEWIPC;
        let made = Self::new(outer, kinds, &[c"/proc/self/ns/mnt", c"/proc/self/ns/net", c"/proc/self/ns/ipc"])?;
        raise_loopback(&made.socket()?).map(|()| made)
    }

    fn new(outer: Option<&Self>, kinds: c_int, files: &[&'static CStr]) -> io::Result<Self> {
        let mut made = Self(vec![outer.map_or_else(new_user_namespace, |outer| outer.0[0].try_clone())?]);
        let mut steps = outer.unwrap_or(&made).joined();
        steps.push(Step::Unshare(kinds));
        steps.push(Step::Propagation(libc::MS_SLAVE));
        for file in files {
            steps.open(|slot| Step::Open(file, slot));
        }
        made.0.extend(run_in_child(&steps)?);
        Ok(made)
    }

    /// The steps that take a child inside.
    pub fn joined(&self) -> Steps {
        let mut steps = Steps::default();
        self.0.iter().for_each(|namespace| steps.push(Step::Join(namespace.as_raw_fd())));
        steps
    }

    /// A TCP socket of the network inside.
    pub fn socket(&self) -> io::Result<OwnedFd> {
        let mut steps = self.joined();
        steps.open(Step::Socket);
        run_in_child(&steps)?.pop().ok_or_else(|| io::Error::other("no socket was made"))
    }
}

/// The step that mounts an overlay on `target`.
pub(crate) fn overlay_step(Overlay { folder, place }: &Overlay, target: &Path) -> io::Result<Step> {
    let permissions = folder.metadata()?.permissions();
    let [upper, work] = ["changes", "work"].map(|name| place.join(name));
    // A volatile overlay leaves a mark there that keeps it from being mounted again.
    let _ = super::scratch::remove_tree(&work);
    [&upper, &work, target].into_iter().try_for_each(fs::create_dir_all)?;
    fs::set_permissions(&upper, permissions)?;
    let mut options = b"userxattr,volatile".to_vec();
    for (name, path) in [(",lowerdir=", folder), (",upperdir=", &upper), (",workdir=", &work)] {
        options.extend(name.as_bytes());
        for byte in path.as_os_str().as_bytes() {
            options.extend(b",:\\".contains(byte).then_some(b'\\').into_iter().chain([*byte]));
        }
    }
    Ok(Step::Mount { kind: c"overlay", target: c_path(target)?, options: CString::new(options)? })
}

/// Makes the steps in a child that shares our descriptors, and gives those that it opened.
pub(crate) fn run_in_child(steps: &Steps) -> io::Result<Vec<OwnedFd>> {
    struct Job<'a>(&'a Steps, Option<(&'static str, io::Error)>);
    extern "C" fn work(job: *mut c_void) -> c_int {
        // SAFETY: this is the `Job` passed below, whose thread is suspended until we exit.
        let job = unsafe { &mut *job.cast::<Job>() };
        job.1 = job.0.run().err().map(|step| (step, io::Error::last_os_error()));
        0
    }
    let mut job = Job(steps, None);
    drop(Helper::start(work, libc::CLONE_VFORK, (&raw mut job).cast())?);
    let opened = steps.take_opened();
    job.1.map_or(Ok(opened), |(step, cause)| Err(io::Error::new(cause.kind(), format!("{step}: {cause}"))))
}

/// A user namespace in which we are who we were.
fn new_user_namespace() -> io::Result<OwnedFd> {
    extern "C" fn wait(_: *mut c_void) -> c_int {
        // SAFETY: plain system calls that touch no memory. Every signal is blocked, so only SIGKILL ends the wait.
        unsafe {
            libc::syscall(libc::SYS_prctl, libc::PR_SET_PDEATHSIG, libc::SIGKILL);
            libc::syscall(libc::SYS_ppoll, 0usize, 0usize, 0usize, 0usize, 0usize) as c_int
        }
    }
    let helper = Helper::start(wait, libc::CLONE_NEWUSER, std::ptr::null_mut())?;
    let folder = PathBuf::from(format!("/proc/{}", helper.pid));
    fs::write(folder.join("setgroups"), "deny")?;
    // SAFETY: these calls take nothing and cannot fail.
    for (map, own) in unsafe { [("uid_map", libc::geteuid()), ("gid_map", libc::getegid())] } {
        // Root may keep every id, and needs them to work on other users' files.
        let ours = fs::read_to_string(Path::new("/proc/self").join(map))?;
        let ranges = ours.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
        let all: String = ranges.filter(|it| it.len() == 3).map(|it| format!("{0} {0} {1}\n", it[0], it[2])).collect();
        fs::write(folder.join(map), all).or_else(|_| fs::write(folder.join(map), format!("{own} {own} 1\n")))?;
    }
    Ok(File::open(folder.join("ns/user"))?.into())
}

fn raise_loopback(socket: &OwnedFd) -> io::Result<()> {
    // SAFETY: a zeroed request is valid, and the call only reads it.
    unsafe {
        let mut request: libc::ifreq = std::mem::zeroed();
        (request.ifr_name[0], request.ifr_name[1]) = (b'l' as _, b'o' as _);
        request.ifr_ifru.ifru_flags = libc::IFF_UP as _;
        if libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &raw const request) < 0 {
            return Err(io::Error::last_os_error());
        }
    }
    Ok(())
}

/// A child on our memory and descriptors. Dropping it kills and reaps it.
struct Helper {
    pid: libc::pid_t,
    _stack: Box<[std::mem::MaybeUninit<u128>]>,
}

impl Helper {
    fn start(work: extern "C" fn(*mut c_void) -> c_int, flags: c_int, argument: *mut c_void) -> io::Result<Self> {
        let mut stack = Box::<[u128]>::new_uninit_slice(4096);
        // One of our handlers must not run in the child, on our memory.
        let blocked = set_signal_mask(u64::MAX);
        // With no signal for its exit, no other code's `wait` sees it.
        let flags = flags | libc::CLONE_VM | libc::CLONE_FILES;
        // SAFETY: the stack outlives the child, and the caller sees to it that the argument does.
        let pid = unsafe { libc::clone(work, stack.as_mut_ptr_range().end.cast(), flags, argument) };
        let started = if pid < 0 { Err(io::Error::last_os_error()) } else { Ok(Self { pid, _stack: stack }) };
        set_signal_mask(blocked);
        started
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        // SAFETY: the id is ours until it is reaped, and the status pointer may be null.
        unsafe {
            libc::kill(self.pid, libc::SIGKILL);
            while libc::waitpid(self.pid, std::ptr::null_mut(), libc::__WCLONE) < 0
                && io::Error::last_os_error().kind() == io::ErrorKind::Interrupted
            {}
        }
    }
}
