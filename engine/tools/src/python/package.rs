//! Reads the `pyproject.toml` of a Python extension package.

use std::path::{Component, Path, PathBuf};

use rhagent_config::{disk, parse_toml};
use rhagent_core::{Error, Result};
use serde::{Deserialize, Serialize};

/// The SDK comes with rhagent, so these are never installed.
const SDK_PACKAGES: [&str; 2] = ["rhagent", "vis-agent"];

#[derive(Debug, Clone, Serialize)]
pub struct Extension {
    pub name: String,
    pub version: Option<String>,
    pub description: String,
    pub path: PathBuf,
    pub source_paths: Vec<PathBuf>,
    pub skills: Vec<PathBuf>,
    pub dependencies: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Manifest {
    project: Project,
    tool: Tools,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Project {
    name: Option<String>,
    version: Option<String>,
    description: String,
    dependencies: Vec<String>,
}

#[derive(Default, Deserialize)]
struct Tools {
    rhagent: Option<Declared>,
    vis: Option<Declared>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Declared {
    source_paths: Vec<PathBuf>,
    skills: Vec<PathBuf>,
}

impl Extension {
    pub fn read(folder: &Path) -> Result<Self> {
        let (file, entrypoint) = (folder.join("pyproject.toml"), folder.join("extension.py"));
        if !entrypoint.is_file() {
            return Err(Error::config("an extension needs an extension.py that calls register()").in_file(folder));
        }
        let Manifest { project, tool } = parse_toml(&file, &disk::read_text(&file)?)?;
        let declared = tool.rhagent.or(tool.vis).unwrap_or_default();
        let inside = |paths: Vec<PathBuf>| -> Result<Vec<PathBuf>> {
            let resolve = |path: PathBuf| {
                let stays = path.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
                let fault =
                    || Error::config(format!("`{}` is not a folder of the package", path.display())).in_file(&file);
                Some(folder.join(&path)).filter(|joined| stays && joined.is_dir()).ok_or_else(fault)
            };
            paths.into_iter().map(resolve).collect()
        };
        let is_sdk = |requirement: &String| {
            let name = requirement.trim().split(|c: char| !(c.is_alphanumeric() || "-_.".contains(c))).next();
            SDK_PACKAGES.contains(&name.unwrap_or_default().to_lowercase().replace('_', "-").as_str())
        };
        Ok(Self {
            name: project.name.unwrap_or_else(|| folder.file_name().unwrap_or_default().to_string_lossy().into()),
            version: project.version,
            description: project.description,
            path: folder.to_owned(),
            source_paths: inside(declared.source_paths)?,
            skills: inside(declared.skills)?,
            dependencies: project.dependencies.into_iter().filter(|it| !is_sdk(it)).collect(),
        })
    }
}
