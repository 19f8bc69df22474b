//! `rhagent import`: shows what another agent's set-up brings, and names that agent in the home's config.

use rhagent_config::Tool;
use rhagent_config::disk::{self, Access};
use rhagent_config::setups::{Converter, Setup};
use rhagent_core::Result;
use serde_json::json;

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
    let (config, name) = (session.config()?, tool.name());
    let is_imported = config.settings.imports.contains(&tool);
    let store = |imports: Vec<Tool>| {
        let file = config.paths.home.clone().unwrap_or_default().join("config.toml");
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
        console::out(format_args!("The set-up of `{name}` is not in use."));
        return Ok(Exit::OK);
    }
    let converter = Converter::new(&config.paths)?;
    let setups = converter.setups(&name)?;
    let found = setups.iter().map(brought::described).collect();
    let report: Vec<String> = converter.call("import_report", &[json!(name), found, json!(config.setups)])?;
    report.iter().for_each(|line| brought::show(line, &config));
    if is_imported {
        console::out("\nIt is in use already, and nothing has changed.");
        return Ok(Exit::OK);
    } else if !brought::is_agreed("\nUse it?", session).await? {
        return Ok(Exit::FAILED);
    }
    store([others, vec![tool]].concat())?;
    // The report has named them.
    config.trust.approve(&setups.iter().flat_map(Setup::lost_guards).collect::<Vec<_>>())?;
    console::out(format_args!(
        "\nDone. The files are read where they lie, so later changes count too. `rhagent import {name} --undo` takes it back."
    ));
    if !session.engine().is_ok_and(|engine| engine.config().trust.pending().is_empty()) {
        console::out("What this project supplies waits for `rhagent trust`.");
    }
    Ok(Exit::OK)
}
