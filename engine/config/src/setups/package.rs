//! A package's folder: ours, a Vis package or a Claude Code plugin. Their layouts agree, so one reader serves all.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::hooks;
pub use super::setup::read_json;
use super::setup::{Kind, Setup, texts};
use crate::Paths;
use rhagent_core::Error;
use rhagent_core::Origin;

/// The file in which an installed package has its [`Source`].
pub const SOURCE_FILE: &str = ".source.json";
pub const MANIFEST: &str = ".claude-plugin/plugin.json";
const UNSUPPORTED: [(&str, &str, &str); 3] = [
    ("lspServers", ".lsp.json", "language servers"),
    ("outputStyles", "output-styles", "output styles"),
    ("monitors", "monitors", "monitors"),
];

/// Where a package was installed from.
#[derive(Default, Clone, Serialize, Deserialize)]
#[serde(default)]
pub struct Source {
    pub version: u32,
    /// As `extension install` takes it.
    pub from: String,
    /// Its name in the marketplace there.
    pub plugin: Option<String>,
    pub commit: Option<String>,
    /// What the marketplace says of it, which can stand in for a manifest.
    pub entry: Value,
}

pub fn read(folder: &Path, paths: &Paths) -> Setup {
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    let mut setup = Setup { name: name.clone().into(), package: Some(folder.into()), ..Setup::default() };
    let manifests =
        [setup.json::<Value>(&folder.join(MANIFEST)), setup.json::<Source>(&folder.join(SOURCE_FILE)).entry];
    let field = |key: &'static str| manifests.iter().map(move |manifest| &manifest[key]);
    setup.is_permissive = manifests.iter().any(Value::is_object);
    setup.description = field("description").find_map(Value::as_str).unwrap_or_default().into();
    setup.version = field("version").find_map(Value::as_str).map(String::from);

    // The usual place, then those that a manifest names.
    let places = |key: &'static str, usual: &str, setup: &mut Setup| {
        let mut found: Vec<PathBuf> = Some(folder.join(usual)).filter(|path| path.exists()).into_iter().collect();
        for named in field(key).flat_map(texts) {
            match inside(folder, named) {
                Some(path) => found.extend((!found.contains(&path)).then_some(path)),
                None => setup.leave_out(&folder.join(MANIFEST), format!("`{named}` is not in the package")),
            }
        }
        found
    };
    for (kind, key) in [(Kind::Agents, "agents"), (Kind::Commands, "commands"), (Kind::Skills, "skills")] {
        let mut found = places(key, key, &mut setup);
        // Plugins that share one folder each list their own skills.
        if found.len() > 1 && manifests[1]["strict"] == false && !manifests[1][key].is_null() {
            found.retain(|path| *path != folder.join(key));
        }
        setup.folders.extend(found.into_iter().map(|path| (kind, path, Origin::Home)));
    }
    if folder.join("SKILL.md").exists() {
        setup.folders.push((Kind::Skills, folder.into(), Origin::Home));
    }

    let text = |path: &Path| path.to_string_lossy().into_owned();
    let data = paths.state.join("packages").join(&*name);
    let env = BTreeMap::from([("CLAUDE_PLUGIN_ROOT", text(folder)), ("CLAUDE_PLUGIN_DATA", text(&data))]);
    let tables = |key: &'static str, usual: &str, setup: &mut Setup| {
        let files = places(key, usual, setup).into_iter().map(|file| (setup.json::<Value>(&file), file));
        let inline = field(key).filter(|it| it.is_object()).map(|it| (it.clone(), folder.join(MANIFEST)));
        // A file may or may not wrap its table in the key.
        files.chain(inline).map(|(table, file)| (table.get(key).unwrap_or(&table).clone(), file)).collect::<Vec<_>>()
    };
    for (table, file) in tables("hooks", "hooks/hooks.json", &mut setup) {
        let (hooks, faults) = hooks::read(&table, &file, &env);
        setup.hooks.extend(hooks);
        setup.left_out.extend(faults);
    }
    for (mut table, file) in tables("mcpServers", ".mcp.json", &mut setup) {
        env.iter().for_each(|(name, value)| fill_in(&mut table, name, value));
        fill_in(&mut table, "CLAUDE_PROJECT_DIR", &text(&paths.root));
        setup.add_servers(&table, &file);
    }
    for (key, usual, what) in UNSUPPORTED {
        if field(key).any(|value| !value.is_null()) || folder.join(usual).exists() {
            setup.leave_out(folder, format!("its {what} are not supported"));
        }
    }
    let has_more = ["extension.rhai", "extension.py", "themes"].iter().any(|name| folder.join(name).exists());
    if !has_more
        && !setup.is_permissive
        && setup.folders.is_empty()
        && setup.servers.is_empty()
        && setup.hooks.is_empty()
    {
        let parts = "extension.rhai, extension.py, agents/, skills/, commands/, themes/ or .mcp.json";
        setup.problems.push(Error::config(format!("this is no package: it has no {parts}")).in_file(folder).into());
    }
    setup
}

/// The path that `named` stands for, if that exists and does not lead out of `folder`.
pub fn inside(folder: &Path, named: &str) -> Option<PathBuf> {
    let parts = Path::new(named).components().filter(|part| *part != Component::CurDir);
    let path: PathBuf = folder.components().chain(parts).collect();
    path.canonicalize().ok()?.starts_with(folder.canonicalize().ok()?).then_some(path)
}

fn fill_in(value: &mut Value, variable: &str, with: &str) {
    match value {
        Value::String(text) => *text = text.replace(&format!("${{{variable}}}"), with),
        Value::Array(items) => items.iter_mut().for_each(|item| fill_in(item, variable, with)),
        Value::Object(fields) => fields.values_mut().for_each(|field| fill_in(field, variable, with)),
        _ => {}
    }
}
