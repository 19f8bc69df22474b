//! A list of system calls that is written in the parent and made in a child.
//!
//! The child borrows the parent's memory, so making them must not allocate, lock or panic.

use std::ffi::{CStr, CString, c_int, c_long};
use std::io;
use std::os::fd::{FromRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::Relaxed;

/// Stands for a descriptor that an earlier step opens.
#[derive(Clone, Copy)]
pub(crate) struct Slot(usize);

pub(crate) enum Step {
    Join(RawFd),
    Unshare(c_int),
    /// Keeps new mounts from spreading to the namespace that this one was copied from.
    Detach,
    /// Makes a copy of the mounts at a path, which is attached nowhere yet. A link there is not followed.
    Copy(CString, Slot),
    Attach(Slot, CString),
    /// Makes a copy and all below it read-only.
    ReadOnly(Slot),
    Overlay {
        target: CString,
        options: CString,
    },
    Open(&'static CStr, Slot),

    Enter(CString),
}

#[derive(Default)]
pub(crate) struct Steps {
    steps: Vec<Step>,
    slots: Vec<AtomicI32>,
}

pub(crate) fn c_path(path: &Path) -> io::Result<CString> {
    Ok(CString::new(path.as_os_str().as_bytes())?)
}

impl Steps {
    pub fn push(&mut self, step: Step) {
        self.steps.push(step);
    }

    /// Adds a step that opens a descriptor.
    pub fn open(&mut self, step: impl FnOnce(Slot) -> Step) -> Slot {
        let slot = Slot(self.slots.len());
        self.slots.push((-1).into());
        self.push(step(slot));
        slot
    }

    pub fn copy(&mut self, source: &Path) -> io::Result<Slot> {
        c_path(source).map(|source| self.open(|slot| Step::Copy(source, slot)))
    }

    pub fn attach(&mut self, copy: Slot, target: &Path) -> io::Result<()> {
        c_path(target).map(|target| self.push(Step::Attach(copy, target)))
    }

    /// The descriptors that were opened, in order, by a child that shared ours.
    pub fn take_opened(&self) -> Vec<OwnedFd> {
        let opened = self.slots.iter().map(|slot| slot.swap(-1, Relaxed)).filter(|descriptor| *descriptor >= 0);
        // SAFETY: each was opened in our table and is given out once.
        opened.map(|descriptor| unsafe { OwnedFd::from_raw_fd(descriptor) }).collect()
    }

    /// Runs in the child. On failure it names the step, and leaves the cause in `errno`.
    pub fn run(&self) -> Result<(), &'static str> {
        self.steps.iter().try_for_each(|step| match self.make(step) {
            (name, ..0) => Err(name),
            _ => Ok(()),
        })
    }

    fn make(&self, step: &Step) -> (&'static str, c_long) {
        const OPEN_TREE_CLONE: c_int = 1;
        const MOVE_MOUNT_F_EMPTY_PATH: c_int = 4;
        const MOUNT_ATTR_RDONLY: u64 = 1;

        let get = |slot: &Slot| self.slots.get(slot.0).map_or(-1, |it| it.load(Relaxed));
        let put = |slot: &Slot, result: c_long| {
            self.slots.get(slot.0).inspect(|it| it.store(result as RawFd, Relaxed));
            result
        };
        let (here, none, null) = (libc::AT_FDCWD, c"".as_ptr(), std::ptr::null());
        // SAFETY: plain system calls. Each pointer is to a live value with the layout that the kernel expects.
        unsafe {
            match step {
                Step::Join(namespace) => ("joining a namespace", libc::setns(*namespace, 0).into()),
                Step::Unshare(kinds) => ("making a namespace", libc::unshare(*kinds).into()),
                Step::Detach => {
                    ("mounting", libc::mount(none, c"/".as_ptr(), none, libc::MS_REC | libc::MS_SLAVE, null).into())
                }
                Step::Copy(path, slot) => {
                    let flags = OPEN_TREE_CLONE | libc::O_CLOEXEC | libc::AT_RECURSIVE | libc::AT_SYMLINK_NOFOLLOW;
                    ("copying a mount", put(slot, libc::syscall(libc::SYS_open_tree, here, path.as_ptr(), flags)))
                }
                Step::Attach(slot, target) => {
                    let (copy, target) = (get(slot), target.as_ptr());
                    let moved = libc::syscall(libc::SYS_move_mount, copy, none, here, target, MOVE_MOUNT_F_EMPTY_PATH);
                    ("attaching a mount", if moved < 0 { moved } else { put(slot, -1).max(libc::close(copy).into()) })
                }
                Step::ReadOnly(copy) => {
                    let (change, flags) = ([MOUNT_ATTR_RDONLY, 0, 0, 0], libc::AT_RECURSIVE | libc::AT_EMPTY_PATH);
                    let (change, size) = (change.as_ptr(), size_of_val(&change));
                    ("a read-only mount", libc::syscall(libc::SYS_mount_setattr, get(copy), none, flags, change, size))
                }
                Step::Overlay { target, options } => {
                    let (kind, options) = (c"overlay".as_ptr(), options.as_ptr().cast());
                    ("mounting", libc::mount(kind, target.as_ptr(), kind, libc::MS_NOSUID, options).into())
                }
                Step::Open(path, slot) => {
                    ("opening a namespace", put(slot, libc::open(path.as_ptr(), libc::O_CLOEXEC).into()))
                }

                Step::Enter(folder) => ("entering the working directory", libc::chdir(folder.as_ptr()).into()),
            }
        }
    }
}
