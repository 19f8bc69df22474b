//! Builds the Landlock rules of a confined command.
//!
//! Every right that the kernel knows is handled, so whatever is not granted here is denied. Landlock cannot take a
//! grant back: a file is hidden by granting each of its neighbours, and those of each folder above it, instead.

use rustix::fs::{Mode, OFlags, ResolveFlags};
use std::collections::{BTreeSet, HashSet};
use std::fs::{self, File, Metadata};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use landlock::{
    ABI, Access, AccessFs, AccessNet, BitFlags, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr,
    RulesetCreated, RulesetCreatedAttr, Scope,
};

/// The rest of `/dev` is closed: a disk holds the hidden files too, and a terminal gives away what is typed.
const READABLE_DEVICES: [&str; 4] = ["/dev/random", "/dev/urandom", "/dev/tty", "/dev/shm"];
const WRITABLE_DEVICES: [&str; 3] = ["/dev/null", "/dev/zero", "/dev/full"];

/// The version of Landlock to use: the kernel's, unless `RHAGENT_LANDLOCK_ABI` is lower.
pub(crate) fn abi() -> Result<i32, String> {
    const ASK_FOR_VERSION: usize = 1;
    // SAFETY: with this flag the call reads no memory.
    let kernel = unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0usize, 0usize, ASK_FOR_VERSION) };
    if kernel < 1 {
        let error = io::Error::last_os_error();
        return Err(match error.raw_os_error() {
            Some(libc::EOPNOTSUPP) => "Landlock is turned off; add `landlock` to the kernel's `lsm=` option".into(),
            Some(libc::ENOSYS) => "this kernel has no Landlock, which needs Linux 5.13 or later".into(),
            _ => format!("Landlock is not available ({error}); a container's seccomp profile may block it"),
        });
    }
    let variable = rhagent_config::NAMES.variable("LANDLOCK_ABI");
    let Some(mask) = std::env::var_os(&variable).filter(|mask| !mask.is_empty()) else {
        return Ok(kernel as i32);
    };
    match mask.to_str().and_then(|mask| mask.parse::<u16>().ok()) {
        Some(0) => Err(format!("Landlock is turned off by {variable}=0")),
        Some(mask) => Ok(i32::from(mask).min(kernel as i32)),
        None => Err(format!("{variable} is not a version number; unset it")),
    }
}

/// Rules that let a command read all but `hidden`, which are real paths, and write only in `scratch`.
pub(crate) fn read_only(abi: i32, hidden: &[PathBuf], scratch: &Path, cwd: &Path) -> io::Result<OwnedFd> {
    let mut rules = Rules::new(abi, true, true)?;
    // Executing a file takes the right to read it too.
    rules.grant(open(Path::new("/"))?, AccessFs::ReadDir | AccessFs::Execute)?;
    rules.grant(open(scratch)?, rules.all_but_devices())?;
    rules.grant_devices(&WRITABLE_DEVICES, AccessFs::ReadFile | AccessFs::WriteFile);
    // A failure only leaves something closed, such as a file that was removed a moment ago.
    for_each_readable(hidden, cwd, |file| drop(rules.grant(file, AccessFs::ReadFile.into())));
    rules.finish()
}

/// Rules for a command that has a broker. By itself it can run programs, and open the inner end of its own terminal.
pub(crate) fn brokered(abi: i32) -> io::Result<OwnedFd> {
    let mut rules = Rules::new(abi, false, true)?;
    rules.grant(open(Path::new("/"))?, AccessFs::from_read(rules.abi))?;
    rules.grant_devices(&["/dev/pts"], AccessFs::from_file(rules.abi));
    rules.finish()
}

/// Rules for a broker's own thread, which hold even if it misjudges a path. `folders` lie below `root`.
pub(crate) fn of_broker(abi: i32, root: &OwnedFd, folders: &[PathBuf]) -> io::Result<OwnedFd> {
    let mut rules = Rules::new(abi, false, false)?;
    rules.grant(open(Path::new("/"))?, AccessFs::from_read(rules.abi))?;
    rules.grant_devices(
        &[&WRITABLE_DEVICES[..], &["/dev/urandom", "/dev/ptmx", "/dev/pts"]].concat(),
        AccessFs::from_file(rules.abi),
    );
    for folder in folders {
        let folder = folder.ancestors().find(|folder| keeps_inodes(folder)).unwrap_or(folder);
        let (flags, how) = (OFlags::PATH | OFlags::CLOEXEC, ResolveFlags::IN_ROOT | ResolveFlags::NO_SYMLINKS);
        if let Ok(file) = rustix::fs::openat2(root, folder, flags, Mode::empty(), how) {
            let is_folder = folder.is_dir();
            rules
                .grant(file.into(), if is_folder { rules.all_but_devices() } else { AccessFs::from_file(rules.abi) })?;
        }
    }
    rules.finish()
}

/// A rule belongs to an inode. On 9p, as under WSL2's `/mnt/c`, on FUSE and on Docker Desktop's mounts, a path may get
/// a new inode at any time, and its rule then matches nothing.
pub(crate) fn keeps_inodes(path: &Path) -> bool {
    const UNSTEADY: [u32; 3] = [0x0102_1997, 0x6573_5546, 0x6a65_6a63];
    !rustix::fs::statfs(path).is_ok_and(|system| UNSTEADY.contains(&(system.f_type as u32)))
}

struct Rules {
    abi: ABI,
    made: RulesetCreated,
}

impl Rules {
    /// Rules that allow nothing. With `is_scoped`, signals and abstract sockets stay inside too.
    fn new(abi: i32, closes_network: bool, is_scoped: bool) -> io::Result<Self> {
        let abi = ABI::from(abi);
        let create = || {
            let rules = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
            let mut rules = rules.handle_access(AccessFs::from_all(abi))?;
            if abi >= ABI::V4 && closes_network {
                rules = rules.handle_access(AccessNet::from_all(abi))?;
            }
            if abi >= ABI::V6 && is_scoped {
                rules = rules.scope(Scope::from_all(abi))?;
            }
            rules.create()
        };
        Ok(Self { abi, made: create().map_err(io::Error::other)? })
    }

    fn all_but_devices(&self) -> BitFlags<AccessFs> {
        AccessFs::from_all(self.abi) & !(AccessFs::MakeChar | AccessFs::MakeBlock)
    }

    fn grant(&mut self, file: File, rights: BitFlags<AccessFs>) -> io::Result<()> {
        (&mut self.made).add_rule(PathBeneath::new(file, rights)).map(drop).map_err(io::Error::other)
    }

    fn grant_devices(&mut self, paths: &[&str], rights: BitFlags<AccessFs>) {
        for device in paths.iter().filter_map(|path| open(Path::new(path)).ok()) {
            let _ = self.grant(device, rights);
        }
    }

    fn finish(self) -> io::Result<OwnedFd> {
        Option::<OwnedFd>::from(self.made).ok_or_else(|| io::Error::other("the kernel made no Landlock ruleset"))
    }
}

/// Visits the largest pieces of the file tree that hold nothing hidden.
fn for_each_readable(hidden: &[PathBuf], cwd: &Path, mut visit: impl FnMut(File)) {
    let closed = hidden.iter().map(PathBuf::as_path).chain([Path::new("/dev")]);
    let withheld: BTreeSet<&Path> = closed.flat_map(Path::ancestors).collect();
    // A grant belongs to an inode, so one made through a hard link or a bind mount would open the original.
    let identity = |about: Metadata| (about.dev(), about.ino());
    let withheld_inodes: HashSet<_> = withheld.iter().filter_map(|path| path.metadata().ok()).map(identity).collect();

    let is_closed = |folder: &Path| folder == "/dev" || hidden.iter().any(|path| folder.starts_with(path));
    let split = withheld.iter().filter(|folder| !is_closed(folder));
    for path in split.flat_map(|folder| entries(folder, cwd)).chain(READABLE_DEVICES.map(PathBuf::from)) {
        if !withheld.contains(path.as_path())
            && let Ok(file) = open(&path)
            && file.metadata().is_ok_and(|about| !about.is_symlink() && !withheld_inodes.contains(&identity(about)))
        {
            visit(file);
        }
    }
}

/// What is in a folder. Of one that cannot be listed, we know only the way to the working directory.
fn entries(folder: &Path, cwd: &Path) -> Vec<PathBuf> {
    match fs::read_dir(folder) {
        Ok(entries) => entries.flatten().map(|entry| entry.path()).collect(),
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            let cwd = cwd.canonicalize().unwrap_or_default();
            cwd.ancestors().filter(|path| path.parent() == Some(folder)).map(PathBuf::from).collect()
        }
        Err(_) => Vec::new(),
    }
}

/// Refers to a file without opening its contents or following it.
fn open(path: &Path) -> io::Result<File> {
    File::options().read(true).custom_flags(libc::O_PATH | libc::O_NOFOLLOW).open(path)
}
