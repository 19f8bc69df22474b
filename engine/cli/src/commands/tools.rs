//! `rhagent tools call`.

use std::sync::Arc;

use rhagent_core::{DirectCall, Error, EventKind, Result};
use serde_json::json;

use super::{Exit, Session, progress};
use crate::console;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Call a tool. Typing the call is its approval
    Call {
        name: String,
        /// The arguments, as a JSON object
        #[arg(value_name = "JSON", default_value = "{}", id = "arguments")]
        args: String,
    },
}

pub async fn run(command: Command, session: &Session) -> Result<Exit> {
    let Command::Call { name, args } = &command;
    let args = rhagent_core::json::parse(args).map_err(|error| {
        Error::config(format!("the arguments are not a JSON object: {error}"))
            .help(r#"write them as '{"path": "README.md"}'"#)
    })?;
    let (runtime, verbose) = (session.started().await?.runtime(), session.flags.verbose);
    let events = Arc::new(move |event: rhagent_core::Event| {
        if verbose && !matches!(event.kind, EventKind::ToolResult { .. }) {
            progress::show(&event, true)
        } else {
            progress::show_trouble(&event, verbose)
        }
    });
    let call = DirectCall { typed: true, events, cancel: session.interrupt.clone(), ..DirectCall::new("user") };
    let known = runtime.toolbox.find(Some(name), true).await;
    if !known.items.iter().any(|entry| entry.is_called(name)) {
        let unknown = || Error::unknown("tool", name, known.items.iter().map(|entry| entry.name()));
        return Err(known.problems.first().map_or_else(unknown, |problem| problem.error.clone()));
    }
    match call.run(runtime, name, args).await {
        Ok(output) if session.flags.json => console::out(output.into_value()),
        Ok(output) => console::out(output.text.trim_end_matches('\n')),
        Err(error) => {
            let said = format!("ERROR: {error}");
            if session.flags.json {
                console::out(json!({ "error": error.to_string() }))
            } else {
                console::out(said)
            }
            return Ok(rhagent_core::RunResult::from_error(&error).status.into());
        }
    }
    Ok(Exit::OK)
}
