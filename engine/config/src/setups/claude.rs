//! Claude Code's set-up: `~/.claude`, the servers in `~/.claude.json`, and the plugins that are switched on.

use std::collections::HashMap;
use std::path::Path;

use rhagent_core::json::one_or_many;
use serde::Deserialize;
use serde_json::Value;

use super::setup::{Kind, Setup, texts};
use super::tool::Tool;
use super::{claude_settings, package};
use crate::Paths;

const USED_SETTINGS: [&str; 6] = ["$schema", "permissions", "hooks", "disableAllHooks", "model", "enabledPlugins"];

/// Only these fields are built, since the file is large.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Servers {
    mcp_servers: Value,
    disabled_mcp_servers: Value,
    projects: HashMap<String, Servers>,
}

pub fn read(paths: &Paths) -> Vec<Setup> {
    let (folder, mut setup) = (Tool::Claude.folder(), Setup::named("claude"));
    setup
        .instructions
        .extend(["CLAUDE.md", "rules"].map(|name| folder.join(name)).into_iter().filter(|it| it.exists()));
    let folders = [(Kind::Agents, "agents"), (Kind::Commands, "commands"), (Kind::Skills, "skills")];
    setup.add_folders(&folders, &folder, ".claude", paths);

    let file = folder.join("settings.json");
    let settings = claude_settings::read(&file, Some(&folder), &mut setup);
    setup.model = settings["model"].as_str().filter(|name| *name != "default").map(|name| {
        let name = name.trim_end_matches("[1m]").trim_end_matches("plan");
        if name.contains('-') { format!("anthropic:{name}") } else { name.into() }
    });
    let unused = settings.as_object().into_iter().flatten().map(|(key, _)| key.as_str());
    let unused: Vec<&str> = unused.filter(|key| !USED_SETTINGS.contains(key)).collect();
    if !unused.is_empty() {
        setup.leave_out(&file, format!("these settings have no counterpart: {}", unused.join(", ")));
    }

    let inside = Some(folder.join(".claude.json")).filter(|file| file.exists());
    let state = inside.unwrap_or_else(|| folder.with_file_name(".claude.json"));
    let servers: Servers = setup.json(&state);
    setup.add_servers(&servers.mcp_servers, &state);
    if let Some(here) = servers.projects.get(&*paths.root.to_string_lossy()) {
        setup.add_servers(&here.mcp_servers, &state);
        setup.servers.retain(|(name, ..)| !texts(&here.disabled_mcp_servers).any(|off| off == name));
    }
    setup.secrets = vec![folder.join(".credentials.json"), state.with_extension("json.backup"), state];
    setup.secrets.extend(settings.get("env").map(|_| file));

    let mut all = plugins(&folder, &settings["enabledPlugins"], paths, &mut setup);
    all.iter_mut().filter(|_| settings["disableAllHooks"] == true).for_each(|plugin| plugin.hooks.clear());
    all.push(setup);
    all
}

fn plugins(folder: &Path, enabled: &Value, paths: &Paths, setup: &mut Setup) -> Vec<Setup> {
    let file = folder.join("plugins/installed_plugins.json");
    let (installed, mut plugins) = (setup.json::<Value>(&file), Vec::new());
    for (id, installs) in installed["plugins"].as_object().into_iter().flatten() {
        // The file's first version has one install in place of a list.
        let mut installs = one_or_many(installs).iter();
        let is_due = |it: &&Value| it["projectPath"].as_str().map_or(enabled[id] == true, |path| paths.root == *path);
        match installs.find(is_due).and_then(|it| it["installPath"].as_str()).filter(|_| enabled[id] != false) {
            Some(path) if Path::new(path).is_dir() => {
                let name = id.split('@').next().unwrap_or(id).into();
                plugins.push(Setup { name, is_permissive: true, ..package::read(path.as_ref(), paths) });
            }
            Some(path) => setup.leave_out(&file, format!("the plugin {id} is not at {path}")),
            None => {}
        }
    }
    plugins
}
