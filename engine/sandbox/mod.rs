//! Confines a child: Landlock and seccomp on Linux, `sandbox-exec` on macOS.
//!
//! A command that asks for confinement runs confined or not at all. Nothing here knows about agents.

mod scratch;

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

use std::io;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

#[cfg(target_os = "linux")]
use linux as platform;
#[cfg(not(target_os = "linux"))]
use macos as platform;

use crate::process::{Confinement, Launch, Sandbox};
use scratch::Scratch;

/// A process that cannot change files, signal other programs or use the network. It gets a `TMPDIR` of its own.
pub struct ReadOnly {
    /// Files that must not be readable. They may be links, and need not exist.
    pub hidden: Vec<PathBuf>,
}

impl Confinement for ReadOnly {
    fn prepare(&self, launch: &mut Launch) -> io::Result<Arc<dyn Sandbox>> {
        let scratch = Scratch::new()?;
        launch.env.push(("TMPDIR".into(), scratch.path().into()));
        let prepared = self.real_paths(&launch.cwd).and_then(|hidden| platform::prepare(launch, &hidden, scratch));
        prepared.map_err(|why| io::Error::other(format!("cannot confine the command: {why}")))
    }
}

impl ReadOnly {
    /// Where each hidden file really is, or would be if it were created.
    fn real_paths(&self, cwd: &Path) -> io::Result<Vec<PathBuf>> {
        let cwd = std::path::absolute(cwd)?;
        Ok(self.hidden.iter().map(|path| resolve(&cwd.join(path), &mut 40)).collect())
    }
}

/// Like `canonicalize`, but goes on through dangling links and missing folders.
fn resolve(path: &Path, links_left: &mut u32) -> PathBuf {
    let mut real = PathBuf::new();
    for part in path.components() {
        if part == Component::ParentDir {
            real.pop();
            continue;
        }
        real.push(part);
        if *links_left > 0
            && let Ok(target) = real.read_link()
        {
            *links_left -= 1;
            real.pop();
            real = resolve(&real.join(target), links_left);
        }
    }
    real
}

/// Says what enforces confinement on this machine, or why nothing can.
pub fn confinement_status() -> Result<String, String> {
    platform::confinement_status()
}

/// Whether a confined command's output suggests that confinement stopped it.
///
/// The exit code does not tell: many programs report a refused write and still succeed.
pub fn shows_refusal(output: &str) -> bool {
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
