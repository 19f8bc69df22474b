//! Confines a child: Landlock, seccomp and a broker on Linux, and `sandbox-exec` on macOS.
//!
//! A command that asks for confinement runs confined or not at all. Nothing here knows about agents.

#![allow(unsafe_code)]

mod container;
mod layout;
mod monitor;
pub mod process;
mod proxy;
mod read_only;
mod scratch;
mod view;

// Tests build the other system's portable parts too, so that they are checked everywhere.
#[cfg(any(target_os = "linux", test))]
mod bpf;
#[cfg(target_os = "linux")]
mod broker;
#[cfg(any(target_os = "linux", test))]
mod filter;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(any(not(target_os = "linux"), test))]
#[cfg_attr(target_os = "linux", allow(dead_code))]
mod macos;
#[cfg(target_os = "linux")]
mod namespaces;

#[cfg(any(not(target_os = "linux"), test))]
mod profile;
#[cfg(target_os = "linux")]
mod ruleset;
#[cfg(target_os = "linux")]
mod steps;

#[cfg(test)]
mod tests;

#[cfg(target_os = "linux")]
use linux as platform;
#[cfg(not(target_os = "linux"))]
use macos as platform;

pub use container::{Cache, Contained, Container, container_status};
pub use layout::{Layout, Overlay, Rules};
pub use monitor::{Monitor, Refusal, Written};
pub use read_only::{ReadOnly, can_hide_in, confinement_status, shows_refusal};
pub use scratch::{Scratch, remove_tree};
pub use view::{View, view_status};
