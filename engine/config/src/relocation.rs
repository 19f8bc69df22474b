//! Moves an engine's work out of the project, while its settings and approvals stay the project's.

use std::path::PathBuf;

use rhagent_core::{Error, Result};
use serde::Deserialize;

use crate::{Config, NAMES, PathRules, resolve};

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Relocation {
    /// It becomes the project.
    pub folder: Option<PathBuf>,
    /// Scripts' stores and the tools' temporary files go here.
    pub stores: Option<PathBuf>,
    /// What agents cannot read, apart from `show` and the two above.
    pub hide: Vec<PathBuf>,
    pub show: Vec<PathBuf>,
}

impl Config {
    pub fn relocate(&mut self, to: &Relocation) -> Result<()> {
        let paths = &mut self.paths;
        if let Some(folder) = &to.folder {
            let root = folder.canonicalize().ok().filter(|it| it.is_dir());
            paths.root = root.ok_or_else(|| Error::config("no such folder").in_file(folder))?;
            paths.cwd.clone_from(&paths.root);
            paths.project_dir = Some(paths.root.join(&NAMES.project_folder));
        }
        if let Some(folder) = &to.stores {
            (paths.stores, paths.cache) = (resolve(folder).join("stores"), resolve(folder).join("cache"));
        }
        let open: Vec<PathBuf> = to.show.iter().chain(&to.folder).chain(&to.stores).cloned().collect();
        let rules = |rules: &[String]| PathRules::new(rules, &paths.root).map_err(Error::config);
        self.deny_read = rules(&self.settings.permissions.deny_read)?.closing(&to.hide, &open);
        self.deny_write = rules(&self.settings.permissions.deny_write)?;
        Ok(())
    }
}
