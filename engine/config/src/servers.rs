//! The MCP servers that the home and the project define.
//!
//! `${VAR}` stays unexpanded here, so nothing in these values is a secret that the user did not write out.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use rhagent_core::text::sha256;
use rhagent_core::{Error, Origin, Problem};
use serde::Deserialize;

use crate::layer::Layer;
use crate::settings::ServerSettings;
use crate::setups::Setup;
use crate::{Definition, Paths, Trust, expand_path, read_json, resolve};

#[derive(Debug, Clone, PartialEq)]
pub struct Server {
    pub name: String,
    /// What the agent that it comes from calls it.
    pub other_name: String,
    pub settings: ServerSettings,
    pub origin: Origin,
    pub file: PathBuf,
    pub approved: bool,
    /// A later, approved definition has the same name.
    pub shadowed: bool,
}

impl Server {
    /// What the aliases of its tools start with.
    pub fn other_prefix(&self) -> String {
        format!("{}__", rhagent_core::text::wire_safe(&self.other_name))
    }

    /// Whether it should be started.
    pub fn is_active(&self) -> bool {
        self.approved && !self.shadowed && self.settings.is_enabled()
    }
}

impl ServerSettings {
    /// The project's files that it names as its program or as a script. Data that it serves is not among them.
    pub fn programs_in(&self, paths: &Paths) -> Vec<PathBuf> {
        const SCRIPTS: [&str; 13] =
            ["py", "js", "mjs", "cjs", "ts", "mts", "sh", "rb", "pl", "php", "go", "jar", "rhai"];
        let is_program = |file: &PathBuf| {
            file.metadata().is_ok_and(|about| about.is_file() && about.mode() & 0o111 != 0)
                || (file.is_file() && SCRIPTS.iter().any(|ending| file.extension() == Some(ending.as_ref())))
        };
        let base = expand_path(self.cwd.as_deref().unwrap_or_default(), &paths.root);
        // An argument may be a whole command line for a shell.
        let pieces = self.args.iter().flat_map(|text| text.split([' ', '=', ';', '"', '\'']));
        let words = self.command.iter().chain(&self.args).map(String::as_str).chain(pieces);
        let files = words.map(|word| resolve(&expand_path(word.rsplit("}/").next().unwrap_or(word), &base)));
        let files: BTreeSet<PathBuf> = files.filter(|file| file.starts_with(&paths.root) && is_program(file)).collect();
        files.into_iter().collect()
    }

    /// What an approval covers: the settings, and the contents of those files.
    fn pinned(&self, paths: &Paths) -> String {
        let line = |file: PathBuf| {
            let digest = sha256(std::fs::read(&file).unwrap_or_default());
            format!("# {:?} has the SHA-256 {digest}\n", file.strip_prefix(&paths.root).unwrap_or(&file))
        };
        toml::to_string(self).into_iter().chain(self.programs_in(paths).into_iter().map(line)).collect()
    }
}

pub fn collect(
    paths: &Paths,
    trust: &Trust,
    setups: &[Setup],
    layers: [&Layer; 3],
    problems: &mut Vec<Problem>,
) -> Vec<Server> {
    let of_layer = |layer: &Layer| -> BTreeMap<String, ServerSettings> {
        layer.table.get("mcp_servers").and_then(|servers| servers.clone().try_into().ok()).unwrap_or_default()
    };
    let [home, project, program] = layers;
    let mcp_json = paths.root.join(".mcp.json");
    let from_json = if paths.reads_project { read_json(&mcp_json) } else { Ok(McpJson::default()) };
    let help = r#"it must be JSON of the form {"mcpServers": {"NAME": {"command": "…"}}}"#;
    let mut from_json = from_json.map_err(|error| problems.push(error.help(help).into())).unwrap_or_default().servers;
    let from_project = of_layer(project);
    from_json.retain(|name, _| !from_project.contains_key(name));

    let mut servers: Vec<Server> = Vec::new();
    for setup in setups.iter().rev() {
        for (name, settings, file) in setup.servers.iter().cloned() {
            let other_name =
                if setup.package.is_some() { format!("plugin_{}_{name}", setup.name) } else { name.clone() };
            // One server that two agents have is one. Two of one name both stay.
            let name = match servers.iter().find(|other| other.name == name) {
                Some(other) if other.settings == settings && other.other_name == other_name => continue,
                Some(_) => format!("{}_{name}", setup.name),
                None => name,
            };
            servers.push(Server {
                name,
                other_name,
                settings,
                origin: Origin::Home,
                file,
                approved: true,
                shadowed: false,
            });
        }
    }
    for (found, file, origin) in [
        (of_layer(home), &home.file, Origin::Home),
        (from_json, &mcp_json, Origin::Project),
        (from_project, &project.file, Origin::Project),
        (of_layer(program), &program.file, Origin::Program),
    ] {
        for (name, settings) in found {
            if settings.command.is_some() == settings.url.is_some() && settings.is_enabled() {
                let fault = Error::config(format!("server `{name}` needs either `command` or `url`"));
                problems.push(fault.in_file(file).into());
                continue;
            }
            let definition = || Definition::new("server", &name, file, settings.pinned(paths));
            let approved = origin != Origin::Project || trust.admits(definition());
            servers.iter_mut().filter(|old| approved && old.name == name).for_each(|old| old.shadowed = true);
            servers.push(Server {
                other_name: name.clone(),
                name,
                settings,
                origin,
                file: file.clone(),
                approved,
                shadowed: false,
            });
        }
    }
    servers
}

#[derive(Default, Deserialize)]
struct McpJson {
    #[serde(rename = "mcpServers", alias = "servers")]
    servers: BTreeMap<String, ServerSettings>,
}
