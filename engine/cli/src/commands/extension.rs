//! `rhagent extension`: starts and lists extensions.

use std::path::Path;

use rhagent_config::disk::{self, Access};
use rhagent_config::setups::Setup;
use rhagent_core::text::{plain, shorten};
use rhagent_core::{Error, Result, shipped};
use rhagent_host::script::extension::{Extension, all_ids, name_of};
use serde_json::{Value, json};

use super::{Exit, Session, install, packages};
use crate::console;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Start an extension in the home
    New { name: String },
    /// List the extensions, with their hooks, commands, tools and origins
    List,
    /// Install a package or a Claude Code plugin, from a folder or from git
    Install(install::Args),
    /// Fetch a package again, or all of them, and show what has changed
    Update { name: Option<String> },
    /// Delete a package, with its tools and skills
    Remove { name: String },
}

pub async fn run(command: Command, session: &Session) -> Result<Exit> {
    match command {
        Command::New { name } => new(name.trim_end_matches(".rhai"), session),
        Command::List => list(session).await,
        Command::Install(args) => install::install(&args, session).await,
        Command::Update { name } => install::update(name.as_deref(), session).await,
        Command::Remove { name } => packages::remove(&name, session),
    }
}

fn new(name: &str, session: &Session) -> Result<Exit> {
    let is_a_test = name.starts_with("test_") || name.ends_with("_test");
    if name.is_empty() || is_a_test || !name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c)) {
        return Err(Error::config(format!("{name:?} cannot name an extension"))
            .help("use letters, digits, - and _; test_NAME and NAME_test are for its tests"));
    }
    let file = packages::folder(session)?.join(format!("{name}.rhai"));
    if file.symlink_metadata().is_ok() || file.with_extension("").exists() {
        return Err(Error::config("an extension has this name already").in_file(file));
    }
    let shipped = shipped::text(&format!("extensions/{name}.rhai"));
    let text = shipped.or(shipped::text("extension.template")).unwrap_or_default();
    let written = disk::write_atomic(&file, text.as_bytes(), Access::Unchanged);
    written.map_err(|error| Error::failed(format!("cannot write it: {error}")).in_file(&file))?;
    console::out(file.display());
    console::note(match shipped {
        Some(_) => "This overrides the shipped extension. Delete the functions that you do not change.",
        None => {
            "Edit it, then run `rhagent check`. In the REPL, /reload picks it up. `rhagent doc on_start` describes a hook."
        }
    });
    Ok(Exit::OK)
}

async fn list(session: &Session) -> Result<Exit> {
    let engine = session.started().await?;
    let (runtime, library, mut rows) = (engine.runtime(), engine.library(), Vec::new());
    let tools = &runtime.toolbox.local().await.items;
    // Packages come first, and keep the fields that they have always had.
    for package in &runtime.catalog.extensions {
        let mut row = json!(package);
        row["tools"] = tools.iter().filter(|it| Path::new(&it.source) == package.path).map(|it| it.name()).collect();
        (row["source"], row["enabled"]) = (json!("package"), json!(true));
        rows.push(row);
    }
    for (setup, folder) in runtime.config.setups.iter().filter_map(|setup| Some((setup, setup.package.as_ref()?))) {
        if !["extension.py", "extension.rhai"].iter().any(|name| folder.join(name).exists()) {
            let Setup { name, version, description, .. } = setup;
            let (description, source) = (shorten(description, 200), "package");
            rows.push(json!({
                "name": name, "version": version, "description": description, "path": folder, "source": source, "enabled": true,
            }));
        }
    }
    for id in all_ids(&library) {
        // One that is switched off need not load.
        let mut row =
            Extension::load(&library, &id).map_or_else(|_| json!({ "name": name_of(&id) }), |it| it.describe());
        row["enabled"] = runtime.config.settings.extensions.disabled.iter().all(|name| name != name_of(&id)).into();
        rows.push(row);
    }
    if session.flags.json {
        console::out_json(&rows);
    } else {
        console::table(rows.iter().map(in_words));
    }
    Ok(Exit::OK)
}

fn in_words(row: &Value) -> [String; 4] {
    let kinds = [("hooks", ""), ("commands", "/"), ("tools", ""), ("modes", "--mode ")];
    let parts = kinds.iter().flat_map(|(kind, mark)| {
        row[kind].as_array().into_iter().flatten().map(move |name| format!("{mark}{}", plain(name)))
    });
    let source = if row["enabled"] == true {
        format!("{} {}", plain(&row["source"]), plain(&row["version"]))
    } else {
        "disabled".into()
    };
    [plain(&row["name"]), source, parts.collect::<Vec<_>>().join(", "), plain(&row["description"])]
}
