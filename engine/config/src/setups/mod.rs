//! What other agents' files and installed packages bring. All are read where they lie, at each load, and never written.

mod converter;
mod natives;
mod project;
mod setup;

pub use converter::Converter;
use rhagent_core::{Error, Result};

pub use setup::{Kind, Setup};

use crate::settings::Tool;
use crate::{Keys, Paths, Settings, Trust, disk, our_name};

/// Claude Code's names for the newest model of each family.
pub const FAMILIES: [&str; 4] = ["sonnet", "opus", "haiku", "fable"];

/// The packages, then what is imported, then the project's `.claude/settings.json`, whose denials need no import.
pub(super) fn load(paths: &Paths, trust: &Trust, imports: &[Tool]) -> Result<Vec<Setup>> {
    let mut packages = paths.home.as_ref().map(|home| disk::entries(&home.join("extensions"))).unwrap_or_default();
    packages.retain(|entry| entry.is_dir());
    let (main, shared, local) = (&paths.main_work_tree(), "settings.json", "settings.local.json");
    let files = [(&paths.root, shared), (&paths.root, local), (main, local), (&paths.cwd, shared)];
    // One that cannot be looked at counts, so that the converter reports it.
    let has_settings = paths.reads_project
        && files.iter().any(|(folder, name)| !matches!(folder.join(".claude").join(name).try_exists(), Ok(false)));
    if packages.is_empty() && imports.is_empty() && !has_settings {
        return Ok(Vec::new());
    } else if paths.root.to_str().is_none() && (has_settings || imports.contains(&Tool::Codex)) {
        let unreadable = Error::config("another agent's rules cannot be read here, since the path is not UTF-8");
        return Err(unreadable.in_file(&paths.root).help("rename the folder"));
    }
    let converter = Converter::new(paths)?;
    let mut all = packages.iter().map(|folder| converter.package(folder)).collect::<Result<Vec<_>>>()?;
    for tool in [Tool::Pi, Tool::Codex, Tool::Claude].into_iter().filter(|tool| imports.contains(tool)) {
        all.extend(converter.setups(&tool.name())?);
    }
    if has_settings {
        all.extend(converter.setups("project")?.into_iter().map(|setup| project::admitted(setup, paths, trust)));
    }
    all.iter().flat_map(Setup::lost_guards).for_each(|guard| _ = trust.admits(guard));
    Ok(all)
}

/// Adds the set-ups' rules and hooks. What the core can deny by itself, it does.
pub(super) fn add_permissions(settings: &mut Settings, setups: &[Setup], has_server_named_mcp: bool) {
    let own = &mut settings.permissions;
    if !has_server_named_mcp {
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
