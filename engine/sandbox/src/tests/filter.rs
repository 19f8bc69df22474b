//! Runs each architecture's seccomp program in a small interpreter.

use std::collections::HashSet;

use super::super::bpf::{self, Instruction, Verdict};
use super::super::filter::{ABSENT, Architecture, program, rules};

const BOTH: [Architecture; 2] = [Architecture::X86_64, Architecture::Aarch64];
const ALLOWED: Option<u32> = None;
const EPERM: Option<u32> = Some(1);
const EACCES: Option<u32> = Some(13);
const ENOTTY: Option<u32> = Some(25);
const EROFS: Option<u32> = Some(30);
const ENOSYS: Option<u32> = Some(38);

/// The `errno` that a program gives a call.
fn run(program: &[Instruction], architecture: u32, number: u32, arguments: &[u64]) -> Option<u32> {
    let mut data = vec![number, architecture, 0, 0];
    data.extend(arguments.iter().flat_map(|argument| [*argument as u32, (argument >> 32) as u32]));
    data.resize(16, 0);
    let (mut next, mut held) = (0, 0);
    loop {
        let Instruction { code, skip_if_true, skip_if_false, value } = program[next];
        let skip = |taken| usize::from(if taken { skip_if_true } else { skip_if_false });
        next += 1;
        match code {
            bpf::LOAD => held = data[value as usize / 4],
            bpf::AND => held &= value,
            bpf::JUMP_IF_EQUAL => next += skip(held == value),
            bpf::JUMP_IF_AT_LEAST => next += skip(held >= value),
            bpf::RETURN => return (value != bpf::ALLOW).then_some(value ^ bpf::ERRNO),
            _ => panic!("unknown instruction {code:#x}"),
        }
    }
}

#[track_caller]
fn check(abi: i32, name: &str, arguments: &[u64], expected: Option<u32>) {
    let (call, _) = rules(1).into_iter().find(|(call, _)| call.0 == name).unwrap();
    for architecture in BOTH {
        let outcome =
            run(&program(architecture, rules(abi)), architecture as u32, architecture.number(call), arguments);
        assert_eq!(outcome, expected, "{name}{arguments:?} on {architecture:?} at ABI {abi}");
    }
}

#[test]
fn each_call_gets_its_own_verdict_and_the_rest_are_allowed() {
    for (architecture, abi) in BOTH.into_iter().flat_map(|architecture| (1..=10).map(move |abi| (architecture, abi))) {
        let (program, rules) = (program(architecture, rules(abi)), rules(abi));
        for number in 0..=469 {
            let outcome = run(&program, architecture as u32, number, &[]);
            match rules.iter().find(|(call, _)| architecture.number(*call) == number) {
                None => assert_eq!(outcome, ALLOWED, "call {number}"),
                Some((call, Verdict::Errno(errno))) => assert_eq!(outcome, Some(u32::from(*errno)), "{call:?}"),
                Some(_) => {}
            }
        }
    }
}

#[test]
fn no_two_rules_share_a_number() {
    for architecture in BOTH {
        let mut seen = HashSet::new();
        for (call, _) in rules(1) {
            assert!(architecture.number(call) == ABSENT || seen.insert(architecture.number(call)), "{call:?}");
        }
    }
}

#[test]
fn newer_calls_and_foreign_architectures_do_not_exist() {
    const I386: u32 = 0x4000_0003;
    const X32_READ: u32 = 0x4000_0000;
    for architecture in BOTH {
        let program = program(architecture, rules(6));
        assert_eq!(run(&program, I386, 0, &[]), ENOSYS);
        for number in [470, X32_READ, u32::MAX] {
            assert_eq!(run(&program, architecture as u32, number, &[]), ENOSYS);
        }
    }
}

#[test]
fn only_queries_pass_through_ioctl() {
    check(6, "ioctl", &[1, 0x5413], ALLOWED);
    check(6, "ioctl", &[1, 0x4008_6602], EROFS);
    check(6, "ioctl", &[1, 0xffff_ffff_4008_6602], EROFS);
    check(6, "ioctl", &[1, 0x5412], ENOTTY);
}

#[test]
fn the_only_sockets_are_connected_pairs() {
    const CLOEXEC: u64 = 0o2_000_000;
    check(6, "socket", &[1, 1], EACCES);
    check(6, "socketpair", &[1, 1 | CLOEXEC], ALLOWED);
    check(6, "socketpair", &[1, 2 | CLOEXEC], EACCES);
    check(6, "socketpair", &[30, 1], EACCES);
}

#[test]
fn a_command_forks_and_tunes_itself_but_nothing_else() {
    check(6, "clone", &[0x0120_0011], ALLOWED);
    check(6, "clone", &[0x1000_0011], EPERM);
    check(6, "setpriority", &[0, 0, 5], ALLOWED);
    check(6, "setpriority", &[0, 77, 5], EPERM);
    check(6, "setpriority", &[2, 0, 5], EPERM);
    check(6, "prlimit64", &[0], ALLOWED);
    check(6, "prlimit64", &[77], EPERM);
}

#[test]
fn truncation_is_filtered_until_landlock_checks_it() {
    check(2, "truncate", &[], EROFS);
    check(2, "openat", &[0, 0, 0o1000], EROFS);
    check(2, "openat", &[0, 0, 0o1003], EROFS);
    check(2, "openat", &[0, 0, 0o1101], ALLOWED);
    check(3, "truncate", &[], ALLOWED);
}

#[test]
fn signals_are_filtered_until_landlock_checks_them() {
    check(5, "kill", &[0, 15], ALLOWED);
    check(5, "kill", &[77, 0], ALLOWED);
    check(5, "kill", &[77, 15], EPERM);
    check(5, "kill", &[u64::MAX, 9], EPERM);
    check(5, "fcntl", &[3, 8, 77], EPERM);
    check(6, "kill", &[77, 15], ALLOWED);
}

#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
#[test]
fn the_numbers_are_those_of_the_c_library() {
    macro_rules! numbers {
        ($($name:ident)*) => { [$((&stringify!($name)[4..], libc::$name as u32)),*] };
    }
    let known = numbers!(
        SYS_fchmod SYS_fchmodat SYS_fchown SYS_fchownat SYS_utimensat SYS_setxattr SYS_lsetxattr SYS_fsetxattr
        SYS_removexattr SYS_lremovexattr SYS_fremovexattr SYS_socket SYS_connect SYS_bind SYS_socketpair SYS_ioctl
        SYS_ptrace SYS_process_vm_readv SYS_process_vm_writev SYS_keyctl SYS_unshare SYS_setns SYS_clone SYS_clone3
        SYS_setsid SYS_fcntl SYS_openat SYS_truncate SYS_kill SYS_tkill SYS_tgkill SYS_prlimit64 SYS_setpriority
    );
    for (name, number) in known {
        let (call, _) = rules(1).into_iter().find(|(call, _)| call.0 == name).unwrap();
        assert_eq!(Architecture::native().unwrap().number(call), number, "{name}");
    }
}
