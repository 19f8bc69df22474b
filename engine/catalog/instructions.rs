//! Finds the `AGENTS.md` files that apply in the working directory. They are text, and grant nothing.

use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::config::{Config, Definition, disk};
use crate::types::{Problem, Result};

const NAMES: [&str; 2] = ["AGENTS.md", "CLAUDE.md"];

#[derive(Serialize)]
pub struct Instructions {
    path: PathBuf,
    text: String,
}

/// The home's, then the project's from its root down to the working directory.
pub fn find(config: &Config, problems: &mut Vec<Problem>) -> Vec<Instructions> {
    let paths = &config.paths;
    let inside = paths.cwd.ancestors().filter(|folder| paths.reads_project && folder.starts_with(&paths.root));
    let mut folders: Vec<&Path> = inside.filter(|folder| Some(*folder) != paths.home.as_deref()).collect();
    folders.extend(paths.home.as_deref());
    let read = folders.into_iter().rev().map(|folder| read(config, folder));
    read.filter_map(|found| found.map_err(|error| problems.push(error.warning())).ok()?).collect()
}

fn read(config: &Config, folder: &Path) -> Result<Option<Instructions>> {
    let Some(path) = NAMES.iter().map(|name| folder.join(name)).find(|path| path.exists()) else { return Ok(None) };
    let text = config.keys.mask(disk::read_text(&path)?.trim()).into_owned();
    let admitted = Some(folder) == config.paths.home.as_deref()
        || config.paths.contains(&path)
        || config.trust.admits(Definition::new("instructions", NAMES[0], &path, text.clone()));
    Ok((admitted && !text.is_empty()).then_some(Instructions { path, text }))
}
