//! Makes Linux mount namespaces, for overlays. Descriptors hold them, so no process has to. No confinement rests on them.
//!
//! A program with threads cannot enter a user namespace, so a short-lived child does each piece of work there.

use std::ffi::{CString, c_int, c_void};
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::layout::{Overlay, Substitute};
use crate::process::{Sandbox, set_signal_mask};
use crate::steps::{Step, Steps, c_path};

/// Mounts of our own, for a workspace's view or for caches.
pub(crate) struct Mounts {
    user: OwnedFd,
    mounts: OwnedFd,
    /// The top of the file tree in there.
    pub root: OwnedFd,
}

impl Mounts {
    /// They start as those of `outer`, or as this process's.
    pub fn within(outer: Option<&Self>) -> io::Result<Self> {
        let user = outer.map_or_else(new_user_namespace, |outer| outer.user.try_clone())?;
        let mut steps = outer.map(Self::joined).unwrap_or_default();
        if outer.is_none() {
            steps.push(Step::Join(user.as_raw_fd()));
        }
        steps.push(Step::Unshare(libc::CLONE_NEWNS));
        steps.push(Step::Detach);
        for file in [c"/proc/self/ns/mnt", c"/"] {
            steps.open(|slot| Step::Open(file, slot));
        }
        let [mounts, root] = run_in_child(&steps)?.try_into().map_err(|_| io::ErrorKind::NotFound)?;
        Ok(Self { user, mounts, root })
    }

    pub fn of_view(substitute: &Substitute, overlays: &[Overlay], lent: &[PathBuf]) -> io::Result<Self> {
        let made = Self::within(None)?;
        let mut steps = made.joined();
        for overlay in overlays {
            steps.push(overlay_step(overlay, &substitute.real(&overlay.folder))?);
        }
        for file in lent {
            let copy = steps.copy(file)?;
            steps.push(Step::ReadOnly(copy));
            steps.attach(copy, &substitute.real(file))?;
        }
        steps.copy(&substitute.copy).and_then(|copy| steps.attach(copy, &substitute.project))?;
        run_in_child(&steps).map(|_| made)
    }

    /// Puts an overlay on its own folder, but not on `kept`.
    pub fn overlay(&self, overlay: &Overlay, kept: &[PathBuf]) -> io::Result<()> {
        let mut steps = self.joined();
        let copies = kept.iter().map(|path| steps.copy(path)).collect::<io::Result<Vec<_>>>()?;
        steps.push(overlay_step(overlay, &overlay.folder)?);
        copies.into_iter().zip(kept).try_for_each(|(copy, path)| steps.attach(copy, path))?;
        run_in_child(&steps).map(drop)
    }

    /// The steps that take a child inside, to `cwd`.
    pub fn entering(&self, cwd: &Path) -> io::Result<Steps> {
        let mut steps = self.joined();
        steps.push(Step::Enter(c_path(cwd)?));
        Ok(steps)
    }

    pub fn entered(&self, cwd: &Path) -> io::Result<Arc<dyn Sandbox>> {
        Ok(Arc::new(self.entering(cwd)?))
    }

    fn joined(&self) -> Steps {
        let mut steps = Steps::default();
        [&self.user, &self.mounts].iter().for_each(|namespace| steps.push(Step::Join(namespace.as_raw_fd())));
        steps
    }
}

impl Sandbox for Steps {
    fn enter(&self) -> Result<(), &'static str> {
        self.run()
    }
}

pub(crate) fn view_status() -> Result<(), String> {
    Mounts::within(None).map(drop).map_err(|error| format!("user namespaces are refused ({error}); {}", remedy()))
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

/// The step that mounts an overlay on `target`.
fn overlay_step(Overlay { folder, place }: &Overlay, target: &Path) -> io::Result<Step> {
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
    Ok(Step::Overlay { target: c_path(target)?, options: CString::new(options)? })
}

/// Makes the steps in a child that shares our descriptors, and gives those that it opened.
fn run_in_child(steps: &Steps) -> io::Result<Vec<OwnedFd>> {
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
