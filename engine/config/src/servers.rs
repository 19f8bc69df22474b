//! The MCP servers that the home and the project define.
//!
//! `${VAR}` stays unexpanded here, so nothing in these values is a secret that the user did not write out.

use std::collections::BTreeMap;
use std::path::PathBuf;

use rhagent_core::{Error, Origin, Problem};
use serde::Deserialize;

use crate::layer::Layer;
use crate::settings::ServerSettings;
use crate::setups::Setup;
use crate::{Definition, Paths, Trust, read_json};

#[derive(Debug, Clone, PartialEq)]
pub struct Server {
    pub name: String,
    pub settings: ServerSettings,
    pub origin: Origin,
    pub file: PathBuf,
    pub approved: bool,
    /// A later, approved definition has the same name.
    pub shadowed: bool,
}

impl Server {
    /// Whether it should be started.
    pub fn is_active(&self) -> bool {
        self.approved && !self.shadowed && self.settings.is_enabled()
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
            // One server that two agents have is one. Two of one name both stay.
            let name = match servers.iter().find(|other| other.name == name) {
                Some(other) if other.settings == settings => continue,
                Some(_) => format!("{}_{name}", setup.name),
                None => name,
            };
            servers.push(Server { name, settings, origin: Origin::Home, file, approved: true, shadowed: false });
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
            let definition = || Definition::new("server", &name, file, toml::to_string(&settings).unwrap_or_default());
            let approved = origin != Origin::Project || trust.admits(definition());
            servers.iter_mut().filter(|old| approved && old.name == name).for_each(|old| old.shadowed = true);
            servers.push(Server { name, settings, origin, file: file.clone(), approved, shadowed: false });
        }
    }
    servers
}

#[derive(Default, Deserialize)]
struct McpJson {
    #[serde(rename = "mcpServers", alias = "servers")]
    servers: BTreeMap<String, ServerSettings>,
}
