//! Compiles verdicts on system calls into a seccomp program.
//!
//! The program is a binary search, because the kernel runs it for every call number as it installs it. Nothing here
//! depends on the machine that builds it.

use std::collections::BTreeMap;

/// One instruction of classic BPF, laid out as the kernel's `sock_filter`.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Instruction {
    pub code: u16,
    pub skip_if_true: u8,
    pub skip_if_false: u8,
    pub value: u32,
}

pub(crate) const LOAD: u16 = 0x20;
pub(crate) const AND: u16 = 0x54;
pub(crate) const JUMP_IF_EQUAL: u16 = 0x15;
pub(crate) const JUMP_IF_AT_LEAST: u16 = 0x35;
pub(crate) const RETURN: u16 = 0x06;
pub(crate) const ALLOW: u32 = 0x7fff_0000;
pub(crate) const NOTIFY: u32 = 0x7fc0_0000;
pub(crate) const ERRNO: u32 = 0x0005_0000;

// Offsets in the kernel's `seccomp_data`.
const NUMBER: u32 = 0;
const ARCHITECTURE: u32 = 4;
const ARGUMENTS: u32 = 16;

/// What happens to a call.
#[derive(Clone, PartialEq)]
pub(crate) enum Verdict {
    Allow,
    /// The call waits for the broker.
    Broker,
    /// The call is skipped and fails with this `errno`, or returns 0 if that is 0.
    Errno(u16),
    /// Depends on whether an argument's low 32 bits, masked, are one of `values`.
    Depends {
        argument: u32,
        mask: u32,
        values: Vec<u32>,
        then: Box<Verdict>,
        otherwise: Box<Verdict>,
    },
}

/// A program that allows each call up to `newest` that has no verdict. Later calls, and those of any other
/// architecture, get `unknown`.
pub(crate) fn compile(
    architecture: u32,
    verdicts: &BTreeMap<u32, Verdict>,
    newest: u32,
    unknown: &Verdict,
) -> Vec<Instruction> {
    let known = (0..=newest).map(|number| (number, verdicts.get(&number).unwrap_or(&Verdict::Allow)));
    let mut ranges: Vec<(u32, &Verdict)> = known.chain([(newest + 1, unknown)]).collect();
    ranges.dedup_by_key(|(_, verdict)| *verdict);

    let foreign = decide(unknown);
    let check = vec![step(LOAD, ARCHITECTURE), jump(JUMP_IF_EQUAL, architecture, foreign.len())];
    [check, foreign, vec![step(LOAD, NUMBER)], search(&ranges)].concat()
}

/// Each range is given by its first call number.
fn search(ranges: &[(u32, &Verdict)]) -> Vec<Instruction> {
    if let [(_, verdict)] = ranges {
        return decide(verdict);
    }
    let (low, high) = ranges.split_at(ranges.len() / 2);
    let low = search(low);
    [vec![jump(JUMP_IF_AT_LEAST, high[0].0, low.len())], low, search(high)].concat()
}

fn decide(verdict: &Verdict) -> Vec<Instruction> {
    match verdict {
        Verdict::Allow => vec![step(RETURN, ALLOW)],
        Verdict::Broker => vec![step(RETURN, NOTIFY)],
        Verdict::Errno(errno) => vec![step(RETURN, ERRNO | u32::from(*errno))],
        Verdict::Depends { argument, mask, values, then, otherwise } => {
            let otherwise = decide(otherwise);
            // Both architectures are little-endian, so the low half comes first.
            let mut code = vec![step(LOAD, ARGUMENTS + 8 * argument)];
            code.extend((*mask != u32::MAX).then(|| step(AND, *mask)));
            for (tests_left, value) in (0..values.len()).rev().zip(values) {
                code.push(jump(JUMP_IF_EQUAL, *value, tests_left + otherwise.len()));
            }
            [code, otherwise, decide(then)].concat()
        }
    }
}

fn step(code: u16, value: u32) -> Instruction {
    Instruction { code, skip_if_true: 0, skip_if_false: 0, value }
}

fn jump(code: u16, value: u32, skip: usize) -> Instruction {
    let skip_if_true = u8::try_from(skip).expect("the tests build every filter, and each jump fits in a byte");
    Instruction { skip_if_true, ..step(code, value) }
}
