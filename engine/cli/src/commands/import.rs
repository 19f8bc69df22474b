//! `rhagent import`: shows what another agent's set-up brings, and names that agent in the home's config.

use rhagent_config::disk::{self, Access};
use rhagent_config::setups::{self, Tool};
use rhagent_core::{Error, Result};

use super::{Exit, Session, brought};
use crate::console;

#[derive(clap::Args)]
pub struct Args {
    /// claude, codex or pi
    #[arg(value_parser = |name: &str| serde_json::from_value::<Tool>(name.into()))]
    tool: Tool,
    /// Stop using that set-up
    #[arg(long)]
    undo: bool,
}

pub async fn run(&Args { tool, undo }: &Args, session: &Session) -> Result<Exit> {
    let (config, title) = (session.config()?, tool.title());
    let (paths, is_imported) = (&config.paths, config.settings.imports.contains(&tool));
    let file = paths.home.clone().unwrap_or_default().join("config.toml");
    let store = |imports: Vec<Tool>| {
        disk::edit_toml(&file, Access::Unchanged, |document| {
            match imports.iter().map(|tool| tool.name()).collect::<toml_edit::Array>() {
                names if names.is_empty() => drop(document.remove("imports")),
                names => document["imports"] = toml_edit::value(names),
            }
            Ok(())
        })
    };
    let others: Vec<Tool> = config.settings.imports.iter().copied().filter(|it| *it != tool).collect();
    if undo {
        is_imported.then(|| store(others)).transpose()?;
        console::out(format_args!("{title}'s set-up is not in use."));
        return Ok(Exit::OK);
    }
    let found = setups::read(tool, paths);
    let mut lines = Vec::new();
    for setup in found.iter().rev() {
        lines.extend(setup.package.as_ref().map(|_| ["plugin".into(), setup.name.clone()]));
        lines.extend(brought::by(setup, &config));
    }
    if lines.is_empty() && !tool.folder().exists() {
        return Err(Error::config(format!("{title} has no set-up here")).in_file(tool.folder()));
    }
    console::out(format_args!("From {title}, in {}:", tool.folder().display()));
    brought::show(lines);
    console::out("\nNot carried over:\n  logins and conversations; `rhagent login PROVIDER` stores a key");
    let of_project =
        config.setups.iter().filter(|it| tool == Tool::Claude && it.name == "claude" && it.secrets.is_empty());
    found.iter().chain(of_project).for_each(brought::show_left_out);
    if is_imported {
        console::out("\nIt is in use already, and nothing has changed.");
        return Ok(Exit::OK);
    } else if !brought::is_agreed("\nUse it?", session).await? {
        return Ok(Exit::FAILED);
    }
    store([others, vec![tool]].concat())?;
    console::out(format_args!(
        "\nDone. The files are read where they lie, so later changes count too. `rhagent import {} --undo` takes it back.",
        tool.name()
    ));
    if !session.engine().is_ok_and(|engine| engine.config().trust.pending().is_empty()) {
        console::out("What this project supplies waits for `rhagent trust`.");
    }
    Ok(Exit::OK)
}
