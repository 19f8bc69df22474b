//! Starts, watches and stops child processes.
//!
//! It knows confinement only as a trait. Nothing here changes the state of the whole process, except the three
//! functions that are meant for the binary.

mod capture;
mod children;
mod family;
mod launch;
#[cfg(target_os = "linux")]
mod linux;
mod memory;
mod orphans;
// Tests build it on Linux too, so that it is checked everywhere.
#[cfg(any(not(target_os = "linux"), test))]
mod portable;
mod process_table;
mod program;
mod session;
pub mod terminal;
mod wait;
#[cfg(target_os = "linux")]
mod watchdog;

#[cfg(test)]
pub mod tests;

pub use capture::Capture;
pub use children::{Child, Children};
pub use launch::{Confinement, Launch, Sandbox, Start, is_hangup_ignored, raise_open_file_limit};
#[cfg(target_os = "linux")]
pub use linux::set_signal_mask;
pub use memory::resident_bytes;
pub use orphans::adopt_orphans;
pub use program::{Finished, Program, exit_code};
#[cfg(target_os = "linux")]
pub(crate) use {family::kill_all, process_table::all_pids, session::succeeds};

/// Ends every descendant of this process. For the binary only, as it exits.
pub fn end_descendants() {
    #[cfg(target_os = "linux")]
    watchdog::dismiss();
    orphans::end_all();
}
