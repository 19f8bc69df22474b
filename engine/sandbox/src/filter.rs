//! Lists the system calls that a confined command may not make, and those that the broker makes for it.
//!
//! This covers what Landlock does not: metadata, sockets, other processes, and what older versions of it lack.
//! Numbers are Linux's own, written out so that either architecture's filter can be built and tested anywhere.

use std::collections::BTreeMap;

use crate::bpf::Verdict::{Allow, Broker, Errno};
use crate::bpf::{self, Instruction, Verdict};

/// A processor, with the value that the kernel's audit code knows it by.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(u32)]
pub(crate) enum Architecture {
    X86_64 = 0xc000_003e,
    Aarch64 = 0xc000_00b7,
}

/// A call's name, its number on x86_64 and its number on aarch64.
pub(crate) type Call = (&'static str, u32, u32);
pub(crate) const ABSENT: u32 = u32::MAX;
/// `file_setattr`, from Linux 6.17. What a later call does is unknown, so it is refused.
const NEWEST: u32 = 469;

const EPERM: Verdict = Errno(1);
const EACCES: Verdict = Errno(13);
const EBUSY: Verdict = Errno(16);
const ENOTTY: Verdict = Errno(25);
const EROFS: Verdict = Errno(30);
const ENOSYS: Verdict = Errno(38);

#[rustfmt::skip]
const METADATA: &[Call] = &[
    ("chmod", 90, ABSENT), ("fchmod", 91, 52), ("fchmodat", 268, 53), ("fchmodat2", 452, 452),
    ("chown", 92, ABSENT), ("fchown", 93, 55), ("lchown", 94, ABSENT), ("fchownat", 260, 54),
    ("utime", 132, ABSENT), ("utimes", 235, ABSENT), ("futimesat", 261, ABSENT), ("utimensat", 280, 88),
    ("setxattr", 188, 5), ("lsetxattr", 189, 6), ("fsetxattr", 190, 7),
    ("removexattr", 197, 14), ("lremovexattr", 198, 15), ("fremovexattr", 199, 16), 
];

/// Programs fall back from these to the calls above.
const NEW_METADATA: &[Call] = &[("setxattrat", 463, 463), ("removexattrat", 466, 466), ("file_setattr", 469, 469)];

#[rustfmt::skip]
const NAMES: &[Call] = &[
    ("creat", 85, ABSENT), ("truncate", 76, 45), ("mkdir", 83, ABSENT), ("mkdirat", 258, 34),
    ("mknod", 133, ABSENT), ("mknodat", 259, 33), ("symlink", 88, ABSENT), ("symlinkat", 266, 36),
    ("link", 86, ABSENT), ("linkat", 265, 37), ("unlink", 87, ABSENT), ("unlinkat", 263, 35), ("rmdir", 84, ABSENT),
    ("rename", 82, ABSENT), ("renameat", 264, 38), ("renameat2", 316, 276),
];

const NETWORK: &[Call] = &[("socket", 41, 198), ("connect", 42, 203), ("bind", 49, 200)];

/// Their arguments are in memory, where a filter cannot look. Programs fall back to older calls.
const OPAQUE: &[Call] = &[
    ("io_uring_setup", 425, 425),
    ("io_uring_enter", 426, 426),
    ("io_uring_register", 427, 427),
    ("clone3", 435, 435),
];

#[rustfmt::skip]
const BEYOND_THE_COMMAND: &[Call] = &[
    ("pidfd_getfd", 438, 438), ("process_madvise", 440, 440), ("process_mrelease", 448, 448),
    ("add_key", 248, 217), ("request_key", 249, 218), ("keyctl", 250, 219),
    ("bpf", 321, 280), ("perf_event_open", 298, 241), ("userfaultfd", 323, 282), ("open_by_handle_at", 304, 265),
    ("unshare", 272, 97), ("setns", 308, 268),
];

/// Landlock keeps these among the command's own processes.
const DEBUGGING: &[Call] = &[("ptrace", 101, 117), ("process_vm_readv", 310, 270), ("process_vm_writev", 311, 271)];

const SHARED_MEMORY: &[Call] = &[("shmget", 29, 194), ("shmat", 30, 196), ("shmctl", 31, 195)];

#[rustfmt::skip]
const BETWEEN_PROCESSES: &[Call] = &[
    ("semget", 64, 190), ("semop", 65, 193), ("semctl", 66, 191), ("semtimedop", 220, 192),
    ("msgget", 68, 186), ("msgsnd", 69, 189), ("msgrcv", 70, 188), ("msgctl", 71, 187),
    ("mq_open", 240, 180), ("mq_unlink", 241, 181), ("mq_timedsend", 242, 182), ("mq_timedreceive", 243, 183),
    ("mq_notify", 244, 184), ("mq_getsetattr", 245, 185),
];

/// Their first argument is a process, where 0 means the caller.
#[rustfmt::skip]
const TUNING: &[Call] = &[
    ("prlimit64", 302, 261), ("sched_setparam", 142, 118), ("sched_setscheduler", 144, 119),
    ("sched_setaffinity", 203, 122), ("sched_setattr", 314, 274), ("migrate_pages", 256, 238), ("move_pages", 279, 239),
];

/// Signals to a process or thread that the filter cannot tell from one outside the sandbox.
#[rustfmt::skip]
const AIMED_SIGNALS: &[Call] = &[
    ("tkill", 200, 130), ("tgkill", 234, 131), ("rt_sigqueueinfo", 129, 138), ("rt_tgsigqueueinfo", 297, 240),
];

const HARMLESS_IOCTLS: &[u32] = &[
    0x5401,      // TCGETS
    0x802c_542a, // TCGETS2
    0x540f,      // TIOCGPGRP
    0x5413,      // TIOCGWINSZ
    0x541b,      // FIONREAD
    0x5421,      // FIONBIO
    0x5450,      // FIONCLEX
    0x5451,      // FIOCLEX
    0x0002,      // FIGETBSZ
    0x8008_6601, // FS_IOC_GETFLAGS
    0x8008_7601, // FS_IOC_GETVERSION
    0x801c_581f, // FS_IOC_FSGETXATTR
    0xc020_660b, // FS_IOC_FIEMAP
];
const FS_IOC_SETFLAGS: u32 = 0x4008_6602;
const FS_IOC_FSSETXATTR: u32 = 0x401c_5820;
const CLONE_NAMESPACES: u32 = 0x7e02_0000;
const CLONE_PARENT: u32 = 0x8000;
const SOCK_TYPE_MASK: u32 = 0xf;
const SOCK_STREAM: u32 = 1;
const SOCK_SEQPACKET: u32 = 5;
const AF_UNIX: u32 = 1;
const PRIO_PROCESS: u32 = 0;
const IOPRIO_WHO_PROCESS: u32 = 1;
const O_ACCMODE: u32 = 3;
const O_TRUNC: u32 = 0o1000;
const F_SETOWN: u32 = 8;
const F_SETOWN_EX: u32 = 15;
const F_SETLEASE: u32 = 1024;

impl Architecture {
    /// The one that this program was built for, if there is a filter for it.
    #[cfg(target_os = "linux")]
    pub(crate) fn native() -> Option<Self> {
        match std::env::consts::ARCH {
            _ if cfg!(any(target_endian = "big", target_pointer_width = "32")) => None,
            "x86_64" => Some(Self::X86_64),
            "aarch64" => Some(Self::Aarch64),
            _ => None,
        }
    }

    pub(crate) fn number(self, (_, x86_64, aarch64): Call) -> u32 {
        if self == Self::X86_64 { x86_64 } else { aarch64 }
    }
}

pub(crate) fn program(architecture: Architecture, rules: Vec<(Call, Verdict)>) -> Vec<Instruction> {
    let verdicts = rules.into_iter().map(|(call, verdict)| (architecture.number(call), verdict));
    let verdicts: BTreeMap<u32, Verdict> = verdicts.filter(|(number, _)| *number != ABSENT).collect();
    bpf::compile(architecture as u32, &verdicts, NEWEST, &ENOSYS)
}

/// Each call that is restricted for a read-only command, once.
pub(crate) fn rules(landlock_abi: i32) -> Vec<(Call, Verdict)> {
    let mut rules = Vec::new();
    let mut rule = |calls: &[Call], verdict: Verdict| rules.extend(calls.iter().map(|call| (*call, verdict.clone())));
    let only_zero = |argument| when(argument, &[0], Allow, EPERM);

    rule(METADATA, EROFS);
    rule(NEW_METADATA, EROFS);
    rule(DEBUGGING, EPERM);
    rule(SHARED_MEMORY, EPERM);
    rule(NETWORK, EACCES);
    rule(OPAQUE, ENOSYS);
    rule(BEYOND_THE_COMMAND, EPERM);
    rule(BETWEEN_PROCESSES, EPERM);
    rule(TUNING, only_zero(0));
    rule(&[("setpriority", 141, 140)], when(0, &[PRIO_PROCESS], only_zero(1), EPERM));
    rule(&[("ioprio_set", 251, 30)], when(0, &[IOPRIO_WHO_PROCESS], only_zero(1), EPERM));
    rule(&[("clone", 56, 220)], when_masked(0, CLONE_NAMESPACES | CLONE_PARENT, &[0], Allow, EPERM));
    let other_ioctl = when(1, &[FS_IOC_SETFLAGS, FS_IOC_FSSETXATTR], EROFS, ENOTTY);
    rule(&[("ioctl", 16, 29)], when(1, HARMLESS_IOCTLS, Allow, other_ioctl));
    // Event loops need a connected pair. A datagram socket could send to any address.
    let connected = when_masked(1, SOCK_TYPE_MASK, &[SOCK_STREAM, SOCK_SEQPACKET], Allow, EACCES);
    rule(&[("socketpair", 53, 199)], when(0, &[AF_UNIX], connected, EACCES));
    // Seems to succeed and does nothing, so that every job stays in the session, where it can be found and ended.
    rule(&[("setsid", 112, 157)], Errno(0));
    // A lease stalls other programs' writes. A file's owner gets signals, which Landlock checks from ABI 6.
    let refused: &[u32] = if landlock_abi < 6 { &[F_SETLEASE, F_SETOWN, F_SETOWN_EX] } else { &[F_SETLEASE] };
    rule(&[("fcntl", 72, 25)], when(1, refused, EPERM, Allow));

    if landlock_abi < 3 {
        // Truncating is not yet a right, so it must come with a write mode, which is one.
        let open = |flags| when_masked(flags, O_TRUNC | O_ACCMODE, &[O_TRUNC, O_TRUNC | O_ACCMODE], EROFS, Allow);
        rule(&[("open", 2, ABSENT)], open(1));
        rule(&[("openat", 257, 56)], open(2));
        rule(&[("openat2", 437, 437)], ENOSYS);
        rule(&[("truncate", 76, 45)], EROFS);
    }
    if landlock_abi < 6 {
        // Process 0 is the caller's own group, and signal 0 only asks whether a process exists.
        rule(&[("kill", 62, 129)], when(0, &[0], Allow, only_zero(1)));
        rule(AIMED_SIGNALS, EPERM);
        rule(&[("pidfd_send_signal", 424, 424)], EPERM);
    }
    rules
}

/// The same for a command that has a broker. Of two rules for one call, the later counts.
pub(crate) fn brokered_rules(landlock_abi: i32) -> Vec<(Call, Verdict)> {
    const O_CREAT: u32 = 0o100;
    const O_PATH: u32 = 0o1000_0000;
    const MSG_FASTOPEN: u32 = 0x2000_0000;
    const NEW_LISTENER: u32 = 8;
    const PR_SET_DUMPABLE: u32 = 4;
    // TIOCSTI, TIOCLINUX, TIOCCONS and TIOCSETD; then FIOSETOWN and SIOCSPGRP, which aim signals.
    const HARMFUL_IOCTLS: &[u32] = &[0x5412, 0x541c, 0x541d, 0x5423, 0x8901, 0x8902];
    const OF_TERMINALS_AND_SOCKETS: &[u32] = &[0x5400, 0x8900];
    // FICLONE and FICLONERANGE need a file that is open for writing.
    const CLONING_IOCTLS: &[u32] = &[0x4004_9409, 0x4020_940d];

    let mut rules = rules(landlock_abi);
    let mut rule = |calls: &[Call], verdict: Verdict| rules.extend(calls.iter().map(|call| (*call, verdict.clone())));
    let unless_own = |argument| when(argument, &[0], Allow, Broker);

    for calls in [METADATA, NAMES, NETWORK, SHARED_MEMORY, &[("listen", 50, 201), ("setsid", 112, 157)]] {
        rule(calls, Broker);
    }
    rule(DEBUGGING, Allow);
    rule(NEW_METADATA, ENOSYS);
    rule(&[("openat2", 437, 437), ("uselib", 134, ABSENT)], ENOSYS);
    // Listing a folder, or only referring to a file, gives no file's contents. The processors differ in O_DIRECTORY.
    let folder = if cfg!(target_arch = "aarch64") { 0o4_0000 } else { 0o20_0000 };
    let lists = |flags| when_masked(flags, folder | O_ACCMODE | O_CREAT | O_TRUNC, &[folder], Allow, Broker);
    let open = |flags| when_masked(flags, O_PATH, &[O_PATH], Allow, lists(flags));
    rule(&[("open", 2, ABSENT)], open(1));
    rule(&[("openat", 257, 56)], open(2));

    // With this flag, sending connects.
    let send = |flags| when_masked(flags, MSG_FASTOPEN, &[0], Allow, EACCES);
    rule(&[("sendto", 44, 206), ("sendmmsg", 307, 269)], send(3));
    rule(&[("sendmsg", 46, 211)], send(2));
    // Once the broker was gone, a listener of the command's own could let every call continue.
    rule(&[("seccomp", 317, 277)], when_masked(1, NEW_LISTENER, &[0], Allow, EBUSY));
    // Seems to succeed and does nothing, since the broker must go on reading the caller's memory.
    rule(&[("prctl", 157, 167)], when(0, &[PR_SET_DUMPABLE], Errno(0), Allow));
    let known = when(1, &[HARMLESS_IOCTLS, CLONING_IOCTLS].concat(), Allow, ENOTTY);
    let harmless = when_masked(1, 0xff00, OF_TERMINALS_AND_SOCKETS, Allow, known);
    rule(&[("ioctl", 16, 29)], when(1, HARMFUL_IOCTLS, EPERM, harmless));

    rule(TUNING, unless_own(0));
    rule(&[("setpriority", 141, 140)], when(0, &[PRIO_PROCESS], unless_own(1), EPERM));
    rule(&[("ioprio_set", 251, 30)], when(0, &[IOPRIO_WHO_PROCESS], unless_own(1), EPERM));
    if landlock_abi < 6 {
        rule(&[("kill", 62, 129)], when(1, &[0], Allow, unless_own(0)));
        rule(AIMED_SIGNALS, Broker);
        rule(&[("pidfd_send_signal", 424, 424)], ENOSYS);
    }
    rules
}

/// The name of each call that may reach the broker, by its number.
#[cfg(target_os = "linux")]
pub(crate) fn brokered_names(architecture: Architecture) -> BTreeMap<u32, &'static str> {
    brokered_rules(1).into_iter().map(|(call, _)| (architecture.number(call), call.0)).collect()
}

/// Whether a call's first argument is the process or thread that it acts on.
#[cfg(target_os = "linux")]
pub(crate) fn is_aimed(name: &str) -> bool {
    name == "kill" || TUNING.iter().chain(AIMED_SIGNALS).any(|call| call.0 == name)
}

fn when(argument: u32, values: &[u32], then: Verdict, otherwise: Verdict) -> Verdict {
    when_masked(argument, u32::MAX, values, then, otherwise)
}

fn when_masked(argument: u32, mask: u32, values: &[u32], then: Verdict, otherwise: Verdict) -> Verdict {
    Verdict::Depends { argument, mask, values: values.to_vec(), then: then.into(), otherwise: otherwise.into() }
}
