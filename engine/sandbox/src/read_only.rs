//! The confinement of a command that may only look.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rhagent_config::resolve;

use crate::platform;
use crate::process::{Confinement, Launch, Sandbox};
use crate::scratch::Scratch;

/// A process that cannot change files, signal other programs or use the network. It gets a `TMPDIR` of its own.
pub struct ReadOnly {
    /// Files and folders that must not be readable. They may be links, and need not exist.
    pub hidden: Vec<PathBuf>,
}

impl Confinement for ReadOnly {
    fn prepare(&self, launch: &mut Launch) -> io::Result<Arc<dyn Sandbox>> {
        let scratch = Scratch::new()?;
        launch.env.push(("TMPDIR".into(), scratch.path().into()));
        let prepared = self.real_paths(&launch.cwd).and_then(|hidden| platform::read_only(launch, &hidden, scratch));
        prepared.map_err(|why| io::Error::other(format!("cannot confine the command: {why}")))
    }
}

impl ReadOnly {
    /// Where each hidden file really is, or would be if it were created.
    pub(crate) fn real_paths(&self, cwd: &Path) -> io::Result<Vec<PathBuf>> {
        let cwd = std::path::absolute(cwd)?;
        Ok(self.hidden.iter().map(|path| resolve(&cwd.join(path))).collect())
    }
}

/// Says what enforces confinement on this machine, or why nothing can.
pub fn confinement_status() -> Result<String, String> {
    platform::confinement_status()
}

/// Whether [`ReadOnly`] can hide a file in `folder` and leave its neighbours readable.
pub fn can_hide_in(folder: &Path) -> bool {
    platform::keeps_inodes(folder)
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
