//! What one source brings. `scripts/setups/mod.rhai` describes the fields.

use std::path::PathBuf;

use rhagent_core::{Arguments, Error, Origin, Problem, Severity};
use serde::{Deserialize, Deserializer, Serialize};

use crate::rules::{CommandHook, Rules};
use crate::settings::ServerSettings;
use crate::{Definition, GUARD};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Agents,
    Skills,
    /// Skills that are one file each, with or without frontmatter.
    Commands,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Setup {
    /// What comes before the colon in a name that two sources use.
    pub name: String,
    /// The folder of a package or a plugin. Rhai reserves the word `package`.
    #[serde(rename = "folder")]
    pub package: Option<PathBuf>,
    /// The project's file that it is from.
    pub file: Option<PathBuf>,
    /// Tells this part of that file from another that is approved apart.
    pub part: String,
    pub description: String,
    pub version: Option<String>,
    pub is_permissive: bool,
    pub instructions: Vec<PathBuf>,
    pub folders: Vec<(Kind, PathBuf, Origin)>,
    pub agents: Vec<(PathBuf, Arguments)>,
    pub servers: Vec<(String, ServerSettings, PathBuf)>,
    pub rules: Rules,
    pub hooks: Vec<CommandHook>,
    pub write_roots: Vec<String>,
    pub settings: Vec<toml::Table>,
    pub model: Option<String>,
    pub secrets: Vec<PathBuf>,
    /// The guards that are not in effect, each as its file, its name, and all of it in words.
    pub guards: Vec<(PathBuf, String, String)>,
    #[serde(deserialize_with = "problems")]
    pub left_out: Vec<Problem>,
    #[serde(deserialize_with = "problems")]
    pub problems: Vec<Problem>,
}

impl Setup {
    pub fn lost_guards(&self) -> impl Iterator<Item = Definition> {
        self.guards.iter().map(|(file, name, text)| Definition::new(GUARD, name, file, text.clone()))
    }
}

/// A problem as the script writes it.
#[derive(Deserialize)]
pub struct Fault {
    message: String,
    file: PathBuf,
    line: Option<usize>,
    help: Option<String>,
    severity: Option<Severity>,
}

impl From<Fault> for Problem {
    fn from(fault: Fault) -> Self {
        let error = Error::config(fault.message).in_file(fault.file).at_line(fault.line);
        Self {
            severity: fault.severity.unwrap_or(Severity::Error),
            error: fault.help.into_iter().fold(error, Error::help),
        }
    }
}

fn problems<'de, D: Deserializer<'de>>(source: D) -> Result<Vec<Problem>, D::Error> {
    Ok(Vec::<Fault>::deserialize(source)?.into_iter().map(Problem::from).collect())
}
