//! Builds the Landlock rules of a confined command.
//!
//! Every right that the kernel knows is handled, so whatever is not granted here is denied. Landlock cannot take a
//! grant back: a file is hidden by granting each of its neighbours, and those of each folder above it, instead.

use std::collections::{BTreeSet, HashSet};
use std::fs::{self, File, Metadata};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use landlock::{
    ABI, Access, AccessFs, AccessNet, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr, Scope,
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
    build(ABI::from(abi), hidden, Some(scratch), cwd)
}

/// Rules that let a command read everything, and use its own network. What it may write is added once it is mounted.
pub(crate) fn contained(abi: i32, cwd: &Path) -> io::Result<OwnedFd> {
    build(ABI::from(abi), &[], None, cwd)
}

#[derive(Clone, Copy)]
pub(crate) enum Rights {
    Write,
    /// Also connecting to the sockets there that other commands have made.
    Own,
}

impl Rights {
    pub(crate) fn bits(self, abi: i32, is_folder: bool) -> u64 {
        let abi = ABI::from(abi);
        let mut rights = if is_folder { AccessFs::from_all(abi) } else { AccessFs::from_file(abi) };
        rights.remove(AccessFs::MakeChar | AccessFs::MakeBlock);
        if matches!(self, Self::Write) {
            rights.remove(AccessFs::ResolveUnix);
        }
        rights.bits()
    }
}

/// With a `scratch` folder, that is all that the command has: no network either.
fn build(abi: ABI, hidden: &[PathBuf], scratch: Option<&Path>, cwd: &Path) -> io::Result<OwnedFd> {
    let mut rules = deny_everything(abi, scratch.is_some()).map_err(io::Error::other)?;
    let mut grant = |file: File, rights| (&mut rules).add_rule(PathBeneath::new(file, rights)).map(drop);

    // Executing a file takes the right to read it too.
    grant(open(Path::new("/"))?, AccessFs::ReadDir | AccessFs::Execute).map_err(io::Error::other)?;
    if let Some(scratch) = scratch {
        let all_but_devices = AccessFs::from_all(abi) & !(AccessFs::MakeChar | AccessFs::MakeBlock);
        grant(open(scratch)?, all_but_devices).map_err(io::Error::other)?;
    }

    // From here on a failure only leaves something closed, such as a file that was removed a moment ago.
    for device in WRITABLE_DEVICES.iter().filter_map(|path| open(Path::new(path)).ok()) {
        let _ = grant(device, AccessFs::ReadFile | AccessFs::WriteFile);
    }
    for_each_readable(hidden, cwd, |file| drop(grant(file, AccessFs::ReadFile.into())));
    Option::<OwnedFd>::from(rules).ok_or_else(|| io::Error::other("the kernel made no Landlock ruleset"))
}

fn deny_everything(abi: ABI, with_network: bool) -> Result<RulesetCreated, landlock::RulesetError> {
    let rules = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    let mut rules = rules.handle_access(AccessFs::from_all(abi))?;
    if abi >= ABI::V4 && with_network {
        rules = rules.handle_access(AccessNet::from_all(abi))?;
    }
    if abi >= ABI::V6 {
        // A container's abstract sockets are those of its own network.
        rules = rules.scope(if with_network { Scope::from_all(abi) } else { Scope::Signal.into() })?;
    }
    rules.create()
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
