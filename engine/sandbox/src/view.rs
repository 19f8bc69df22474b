//! Shows a copy of the project at the project's own path, with private overlays of what was not copied.
//!
//! It keeps a command's changes out of the project. It does not confine the command otherwise.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use crate::layout::{Overlay, Substitute};
use crate::platform::{self, Mounts};
use crate::process::{Confinement, Launch, Sandbox};

pub struct View {
    pub(crate) mounts: Mounts,
    pub(crate) substitute: Substitute,
}

/// Says why there are no views on this machine, and what to do about it.
pub fn view_status() -> Result<(), String> {
    static STATUS: OnceLock<Result<(), String>> = OnceLock::new();
    // A read-only command in a view needs the broker.
    STATUS.get_or_init(|| platform::container_status().and_then(|()| platform::view_status())).clone()
}

impl View {
    /// `lent` are files of the project that are shown read-only, each over a file of its name in the copy.
    pub fn new(copy: &Path, project: &Path, overlays: &[Overlay], lent: &[PathBuf]) -> io::Result<Self> {
        let substitute = Substitute { copy: copy.into(), project: project.into() };
        Ok(Self { mounts: Mounts::of_view(&substitute, overlays, lent)?, substitute })
    }

    /// Gives the folder that a command starts in, as it sees it, and makes its program's path one that it sees.
    pub(crate) fn translate(&self, launch: &mut Launch) -> PathBuf {
        let cwd = self.substitute.shown(&launch.cwd);
        if launch.program.as_bytes().contains(&b'/') {
            launch.program = self.substitute.shown(&cwd.join(&launch.program)).into();
        }
        launch.env.push(("PWD".into(), cwd.clone().into()));
        cwd
    }
}

impl Confinement for View {
    fn prepare(&self, launch: &mut Launch) -> io::Result<Arc<dyn Sandbox>> {
        self.mounts.entered(&self.translate(launch))
    }
}
