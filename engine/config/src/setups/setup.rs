//! What one source brings, and the ways of filling that in.

use std::path::{Path, PathBuf};

use rhagent_core::json::one_or_many;
use rhagent_core::{Arguments, Error, Origin, Problem, Result};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::hooks::CommandHook;
use crate::rules::Rules;
use crate::settings::{ServerSettings, Settings};
use crate::{Paths, disk, layer};

/// `~/.claude.json` holds a history too, and grows large.
const LARGEST_JSON: u64 = 64 << 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Agents,
    Skills,
    /// Skills that are one file each, with or without frontmatter.
    Commands,
}

#[derive(Default)]
pub struct Setup {
    /// What comes before the colon in a name that two sources use.
    pub name: String,
    /// The folder of a package or a plugin.
    pub package: Option<PathBuf>,
    pub description: String,
    pub version: Option<String>,
    /// Its agents have every tool unless they list some.
    pub is_permissive: bool,
    /// Files, and folders of rules.
    pub instructions: Vec<PathBuf>,
    pub folders: Vec<(Kind, PathBuf, Origin)>,
    /// Agents that are not Markdown, by their fields.
    pub agents: Vec<(PathBuf, Arguments)>,
    pub servers: Vec<(String, ServerSettings, PathBuf)>,
    pub rules: Rules,
    pub hooks: Vec<CommandHook>,
    pub write_roots: Vec<String>,
    /// They lie beneath the home's config.
    pub settings: toml::Table,
    /// It serves if the config names none, and its provider can be used.
    pub model: Option<String>,
    /// The files that hold logins and keys, which agents must not read.
    pub secrets: Vec<PathBuf>,
    /// What does not carry over. It is told at the import or the install.
    pub left_out: Vec<Error>,
    /// These are told at every start.
    pub problems: Vec<Problem>,
}

impl Setup {
    pub(super) fn named(name: &str) -> Self {
        Self { name: name.into(), is_permissive: true, ..Self::default() }
    }

    pub(super) fn leave_out(&mut self, file: &Path, why: impl ToString) {
        self.left_out.push(Error::config(why.to_string()).in_file(file));
    }

    /// Adds those of a tool's folders that exist: the user's under `own`, and the project's under `in_project`.
    pub(super) fn add_folders(&mut self, names: &[(Kind, &str)], own: &Path, in_project: &str, paths: &Paths) {
        let project = paths.reads_project.then(|| (paths.root.join(in_project), Origin::Project));
        for (base, origin) in [(own.to_owned(), Origin::Home)].into_iter().chain(project) {
            let folders = names.iter().map(|(kind, name)| (*kind, base.join(name), origin));
            self.folders.extend(folders.filter(|(_, folder, _)| folder.is_dir()));
        }
    }

    /// Adds each server of a table by name. `${CLAUDE_PLUGIN_ROOT}` must have been filled in.
    pub(super) fn add_servers(&mut self, servers: &Value, file: &Path) {
        for (name, fields) in servers.as_object().into_iter().flatten() {
            match ServerSettings::deserialize(fields) {
                Ok(server) if server.command.is_some() == server.url.is_some() => {
                    self.leave_out(file, format!("server `{name}` needs either `command` or `url`"));
                }
                Ok(server) if server.transport.as_deref() == Some("ws") => {
                    self.leave_out(file, format!("server `{name}` uses WebSocket, which is not supported"));
                }
                Ok(server) => {
                    self.servers.retain(|(known, ..)| known != name);
                    self.servers.push((name.clone(), server, file.into()));
                }
                // Serde would quote a value, which may be a key.
                Err(_) => self.leave_out(file, format!("server `{name}` has a field of the wrong type")),
            }
        }
    }

    /// Adds settings in the form of `config.toml`. A null stands for none.
    pub(super) fn add_settings(&mut self, mut settings: Value, file: &Path, what: &str) {
        fn drop_nulls(value: &mut Value) {
            if let Some(fields) = value.as_object_mut() {
                fields.retain(|_, field| !field.is_null());
                fields.values_mut().for_each(drop_nulls);
            }
        }
        drop_nulls(&mut settings);
        match toml::Table::try_from(&settings).ok().filter(|_| Settings::deserialize(&settings).is_ok()) {
            Some(table) => layer::merge(&mut self.settings, table),
            None => self.leave_out(file, format!("{what} has a field of the wrong type")),
        }
    }

    /// A JSON file's contents. One that is missing or empty gives the default, and so does a broken one, which is reported.
    pub(super) fn json<T: DeserializeOwned + Default>(&mut self, file: &Path) -> T {
        read_json(file).map_err(|error| self.problems.push(error.into())).unwrap_or_default()
    }
}

pub fn read_json<T: DeserializeOwned + Default>(file: &Path) -> Result<T> {
    if !file.exists() {
        return Ok(T::default());
    }
    let bytes = disk::read_bytes(file, LARGEST_JSON);
    let bytes = bytes.map_err(|error| Error::config(format!("cannot read it: {error}")).in_file(file))?;
    let text = rhagent_core::text::decode(&bytes);
    if text.trim().is_empty() {
        return Ok(T::default());
    }
    rhagent_core::json::parse(&text).map_err(|error| {
        let cause = if error.is_data() { "a field has the wrong type".into() } else { error.to_string() };
        let fault = Error::config(format!("nothing in it is in effect: {cause}")).in_file(file).at_line(error.line());
        fault.help("correct that line; JSON has no comments and no comma after a last item")
    })
}

/// The texts of a field that is one text or a list of them.
pub fn texts(value: &Value) -> impl Iterator<Item = &str> {
    one_or_many(value).iter().filter_map(Value::as_str)
}
