//! Starts, confines and stops child processes, and reads shell commands.
//!
//! A command that asks for confinement runs confined or not at all. Nothing here knows about agents, and nothing
//! changes the state of the whole process except the three functions that are meant for the binary.

mod agreement;
mod children;
mod family;
mod launch;
mod memory;
mod orphans;
mod parse;
mod process_table;
mod scratch;
mod session;
mod words;

// Tests build the other system's portable parts too, so that they are checked everywhere.
#[cfg(any(target_os = "linux", test))]
mod bpf;
#[cfg(any(target_os = "linux", test))]
mod filter;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(any(not(target_os = "linux"), test))]
mod macos;
#[cfg(any(not(target_os = "linux"), test))]
mod profile;
#[cfg(target_os = "linux")]
mod ruleset;

#[cfg(test)]
mod tests;

#[cfg(target_os = "linux")]
use linux as platform;
#[cfg(not(target_os = "linux"))]
use macos as platform;

pub use children::{Child, Children};
pub use launch::{Confinement, Launch, is_hangup_ignored, raise_open_file_limit};
pub use memory::resident_bytes;
pub use orphans::{adopt_orphans, end_descendants};
pub use parse::parse_command;

/// Says what enforces confinement on this machine, or why nothing can.
pub fn confinement_status() -> Result<String, String> {
    platform::confinement_status()
}

/// Whether a confined command's output suggests that confinement stopped it.
///
/// The exit code does not tell: many programs report a refused write and still succeed.
pub fn hit_the_wall(output: &str) -> bool {
    const SIGNS: [&str; 7] = [
        "permission denied",
        "read-only file",
        "operation not permitted",
        "attempt to write a readonly database",
        "unable to open database file",
        "could not resolve host",
        "temporary failure in name resolution",
    ];
    let output = output.to_ascii_lowercase();
    SIGNS.iter().any(|sign| output.contains(sign))
}
