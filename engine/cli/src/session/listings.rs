//! What the REPL's commands list, as plain data. How it looks is for the scripts.

use std::collections::BTreeMap;
use std::path::Path;

use rhagent_config::{Definition, Trust, disk, expand_path};
use rhagent_core::{Error, Result, shipped};
use serde_json::{Value, json};

use super::state::{Session, Source};
use crate::view::{brand, theme};

const KINDS: [&str; 9] =
    ["commands", "pending", "servers", "processes", "providers", "models", "themes", "notes", "brand"];
const MAX_PATHS: usize = 50;
/// A search for a name gives up after this many entries, so that Tab stays quick in a huge folder.
const MAX_SEARCHED: usize = 30_000;

pub async fn of(session: &Session, kind: &str) -> Result<Value> {
    let config = session.engine.config();
    let home = config.paths.home.as_deref();
    Ok(match kind {
        "commands" => {
            let commands = session.scripts().commands()?;
            commands
                .iter()
                .map(|(name, it)| json!({ "name": name, "help": it.help, "gives_way": it.source == Source::Extension }))
                .collect()
        }
        "pending" => config.trust.pending().iter().map(|item| pending_row(&config.trust, item)).collect(),
        "servers" => session.engine.list_servers().await,
        "processes" => session.engine.list_processes(),
        "models" => session.engine.list_models(),
        "providers" => {
            let row = |name: &String| json!({ "name": name, "has_key": config.keys.get(name).is_some() });
            config.settings.providers.keys().map(row).collect()
        }
        "other names" => json!(other_names()),
        "themes" => theme::names(home).into(),
        "notes" => {
            let of_brand = brand::load(home).err().map(|error| error.to_string());
            of_brand.into_iter().chain(session.engine.start_up_notes().await).collect()
        }
        "brand" => brand::load(home).or_else(|_| brand::load(None))?,
        _ => return Err(Error::unknown("listing", kind, KINDS)),
    })
}

/// What to write here in place of other agents' flags and commands.
pub fn other_names() -> BTreeMap<String, String> {
    toml::from_str(shipped::text("other-names.toml").unwrap_or_default()).unwrap_or_default()
}

fn pending_row(trust: &Trust, item: &Definition) -> Value {
    json!({ "kind": item.kind, "name": item.name, "path": item.path.to_string_lossy(), "review": trust.review(item) })
}

/// Approves the pending item that is exactly as `row` showed it.
pub fn approve(session: &Session, row: &Value) -> Result<()> {
    let trust = &session.engine.config().trust;
    let item = trust.pending().into_iter().find(|item| pending_row(trust, item) == *row);
    trust.approve(&[item.ok_or_else(|| Error::failed("that is not waiting for approval, or has changed"))?])
}

/// The entries that start with `part`, or failing any, the project's paths that hold it. A folder ends in a slash.
pub fn paths_like(cwd: &Path, part: &str) -> Vec<String> {
    let (folder, start) = part.split_at(part.rfind('/').map_or(0, |slash| slash + 1));
    let shown = |name: String, path: &Path| if path.is_dir() { format!("{name}/") } else { name };
    let entry = |path: std::path::PathBuf| {
        let name = path.file_name()?.to_str().filter(|it| it.starts_with(start))?;
        (!name.starts_with('.') || !start.is_empty()).then(|| shown(format!("{folder}{name}"), &path))
    };
    let mut found: Vec<String> = disk::entries(&expand_path(folder, cwd)).into_iter().filter_map(entry).collect();
    if found.is_empty() {
        let (walk, part) = (ignore::Walk::new(cwd).flatten().take(MAX_SEARCHED), part.to_lowercase());
        let holding = |entry: ignore::DirEntry| {
            let name = entry.path().strip_prefix(cwd).ok()?.to_str().filter(|it| it.to_lowercase().contains(&part))?;
            Some(shown(name.into(), entry.path()))
        };
        found = walk.filter_map(holding).collect();
        found.sort_by(|a, b| (a.len(), a).cmp(&(b.len(), b)));
    }
    found.truncate(MAX_PATHS);
    found
}
