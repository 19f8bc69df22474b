//! What other agents' files and installed packages bring. All are read where they lie, at each load, and never written.

mod claude;
mod claude_settings;
mod codex;
mod hooks;
pub mod package;
mod pi;
mod setup;
mod tool;

pub use hooks::CommandHook;
pub use setup::{Kind, Setup};
pub use tool::Tool;

use super::{Keys, Paths, Server, Settings, Trust, disk, our_name};

/// Claude Code's names for the newest model of each family.
pub const FAMILIES: [&str; 4] = ["sonnet", "opus", "haiku", "fable"];

/// The packages, then what is imported, then the project's `.claude/settings.json`, whose denials need no import.
pub fn load(paths: &Paths, trust: &Trust, imports: &[Tool]) -> Vec<Setup> {
    let folders = paths.home.iter().flat_map(|home| disk::entries(&home.join("extensions"))).filter(|it| it.is_dir());
    let mut all: Vec<Setup> = folders.map(|folder| package::read(&folder, paths)).collect();
    for tool in [Tool::Pi, Tool::Codex, Tool::Claude].into_iter().filter(|tool| imports.contains(tool)) {
        all.extend(read(tool, paths));
    }
    // In the user's own folder, those files are the user's settings.
    if paths.reads_project && super::resolve(&Tool::Claude.folder()) != paths.root.join(".claude") {
        all.extend(claude_settings::of_project(paths, trust));
    }
    all
}

/// One tool's plugins, then its own set-up.
pub fn read(tool: Tool, paths: &Paths) -> Vec<Setup> {
    match tool {
        Tool::Claude => claude::read(paths),
        Tool::Codex => vec![codex::read(paths)],
        Tool::Pi => vec![pi::read(paths)],
    }
}

/// Adds the set-ups' rules and hooks. What the core can deny by itself, it does.
pub(super) fn add_permissions(settings: &mut Settings, setups: &[Setup], servers: &[Server]) {
    let own = &mut settings.permissions;
    if servers.iter().all(|server| server.name != "mcp") {
        let patterns = own.allow_tools.iter_mut().chain(&mut own.deny_tools);
        patterns.filter(|pattern| pattern.starts_with("mcp__")).for_each(|pattern| *pattern = our_name(pattern));
    }
    for setup in setups {
        own.rules.extend(&setup.rules);
        own.write_roots.extend_from_slice(&setup.write_roots);
        settings.hooks.extend_from_slice(&setup.hooks);
    }
    own.deny_read.extend(own.rules.denied("read"));
    own.deny_write.extend(own.rules.denied("edit"));
    own.deny_tools.extend(own.rules.denied("tool"));
}

/// Adds the set-ups' choice of model where there is a key for it, since a login does not carry over.
pub(super) fn add_models(settings: &mut Settings, setups: &[Setup], keys: &Keys) {
    if setups.iter().any(|setup| setup.is_permissive && !setup.folders.is_empty() || setup.model.is_some())
        && keys.get("anthropic").is_some()
    {
        let table = include_str!("../../../../scripts/models.tsv");
        let names = table.lines().filter_map(|line| line.split('\t').next());
        for family in FAMILIES {
            let start = format!("anthropic:claude-{family}-");
            let newest = names.clone().filter(|name| name.strip_prefix(&start).is_some_and(|it| it.len() < 6)).max();
            newest.into_iter().for_each(|name| _ = settings.aliases.entry(family.into()).or_insert(name.into()));
        }
    }
    let is_usable = |model: &&String| match model.split_once(':') {
        Some((name, _)) => {
            keys.get(name).is_some() || settings.providers.get(name).is_some_and(|it| it.api_key_env.is_none())
        }
        None => settings.aliases.contains_key(*model),
    };
    let imported = setups.iter().rev().filter_map(|setup| setup.model.as_ref()).find(is_usable);
    settings.model = settings.model.take().or(imported.cloned());
}
