//! What is loaded, as plain data for `catalog(kind)`. How it looks is for the scripts.

use std::path::{Path, PathBuf};

use rhagent_config::Paths;
use rhagent_core::script::extension::{Extension, name_of};
use rhagent_core::text::shorten;
use rhagent_core::{Error, Result, shipped};
use rhagent_host::Engine;
use rhagent_host::script::{all_ids, reference_json};
use serde_json::{Value, json};

const KINDS: [&str; 12] = [
    "agents",
    "skills",
    "tools",
    "extensions",
    "models",
    "model",
    "functions",
    "notes",
    "scripts",
    "paths",
    "check",
    "version",
];

pub async fn of_engine(engine: &Engine, kind: &str) -> Result<Value> {
    let parts = engine.parts();
    let problems = parts.catalog.problems.len();
    Ok(match kind {
        "agents" => json!({ "all": parts.catalog.agents.all, "problems": problems }),
        "skills" => json!({ "all": parts.catalog.skills.all, "problems": problems }),
        "tools" => {
            let tools = parts.toolbox.all(&|_| true, true).await;
            let row = |entry: &rhagent_core::Entry| {
                with(
                    json!(entry.tool.contract()),
                    "source",
                    if entry.is_shipped() { "built-in" } else { &entry.source },
                )
            };
            let problems: Vec<_> = tools.problems.iter().map(ToString::to_string).collect();
            json!({ "all": tools.items.iter().map(row).collect::<Value>(), "problems": problems })
        }
        "extensions" => extensions(engine).await.into(),
        "models" => {
            let row = |name: String| Some(with(json!(parts.models.describe(&name).ok()?), "name", name));
            parts.models.names().into_iter().filter_map(row).collect()
        }
        "model" => parts.models.choose(Some(engine.runtime().model(None)?.name()))?.describe(),
        "version" => env!("CARGO_PKG_VERSION").into(),
        "functions" => reference_json(&engine.library()),
        "notes" => engine.start_up_notes().await.into(),
        _ => return Err(Error::unknown("catalog", kind, KINDS)),
    })
}

fn with(mut row: Value, field: &str, value: impl Into<Value>) -> Value {
    row[field] = value.into();
    row
}

/// The packages, and then the extensions in Rhai.
async fn extensions(engine: &Engine) -> Vec<Value> {
    let (parts, library, mut rows) = (engine.parts(), engine.library(), Vec::new());
    let tools = &parts.toolbox.local().await.items;
    for package in &parts.catalog.extensions {
        let own = tools.iter().filter(|it| Path::new(&it.source) == package.path).map(|it| it.name());
        rows.push(with(json!(package), "tools", own.collect::<Value>()));
    }
    for (setup, folder) in parts.config.setups.iter().filter_map(|setup| Some((setup, setup.package.as_ref()?))) {
        if !["extension.py", "extension.rhai"].iter().any(|name| folder.join(name).exists()) {
            let description = shorten(&setup.description, 200);
            rows.push(
                json!({ "name": setup.name, "version": setup.version, "description": description, "path": folder }),
            );
        }
    }
    for row in &mut rows {
        (row["source"], row["enabled"]) = (json!("package"), json!(true));
    }
    for id in all_ids(&library) {
        // One that is switched off need not load.
        let row = Extension::load(&library, &id).map_or_else(|_| json!({ "name": name_of(&id) }), |it| it.describe());
        rows.push(with(row, "enabled", engine.extensions().named().iter().any(|it| *it.id == id)));
    }
    rows
}

/// The names of the shipped scripts, and the `name` and `path` of each in the home.
pub fn scripts(paths: &Paths) -> Value {
    let own =
        own_scripts(paths).into_iter().map(|(name, file)| json!({ "name": name, "path": file.to_string_lossy() }));
    json!({ "shipped": shipped::script_names(), "own": own.collect::<Value>() })
}

pub fn own_scripts(paths: &Paths) -> Vec<(String, PathBuf)> {
    let Some(folder) = paths.home.as_ref().map(|home| home.join("scripts")) else { return Vec::new() };
    let named = |file: PathBuf| Some((file.strip_prefix(&folder).ok()?.with_extension("").display().to_string(), file));
    files_below(&folder).into_iter().filter_map(named).collect()
}

/// The `.rhai` files at or below `path`, in order.
pub fn files_below(path: &Path) -> Vec<PathBuf> {
    let walk = ignore::WalkBuilder::new(path).follow_links(true).parents(false).sort_by_file_name(Ord::cmp).build();
    walk.flatten()
        .map(ignore::DirEntry::into_path)
        .filter(|file| file.extension().is_some_and(|it| it == "rhai"))
        .collect()
}
