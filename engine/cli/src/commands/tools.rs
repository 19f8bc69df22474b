//! `rhagent tools`, `doc` and `apropos`.

use std::sync::Arc;

use rhagent_core::text::plain;
use rhagent_core::{Error, EventKind, Result};
use rhagent_host::agent::DirectCall;
use rhagent_host::script::{Docs, reference_json, reference_page};
use serde_json::json;

use super::{Exit, Session, progress};
use crate::console;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List every tool, with its gate and where it is from
    List,
    /// Call a tool. Typing the call is its approval
    Call {
        name: String,
        /// The arguments, as a JSON object
        #[arg(value_name = "JSON", default_value = "{}", id = "arguments")]
        args: String,
    },
}

pub async fn run(command: Command, session: &Session) -> Result<Exit> {
    match command {
        Command::List => list(session).await,
        Command::Call { name, args } => call(&name, &args, session).await,
    }
}

async fn list(session: &Session) -> Result<Exit> {
    let all = session.started().await?.runtime().toolbox.all(&|_| true, true).await;
    all.problems.iter().for_each(console::note);
    let row = |entry: &rhagent_tools::Entry| {
        let mut row = json!(entry.tool.contract());
        row["source"] = if entry.is_shipped() { "built-in" } else { &entry.source }.into();
        row
    };
    let rows: Vec<_> = all.items.iter().map(row).collect();
    if session.flags.json {
        console::out_json(&rows);
    } else {
        let short = |source: String| source.rsplit('/').next().unwrap_or_default().to_owned();
        console::table(rows.iter().map(|it| {
            [plain(&it["name"]), plain(&it["gate"]), short(plain(&it["source"])), plain(&it["description"])]
        }));
    }
    Ok(Exit::OK)
}

async fn call(name: &str, args: &str, session: &Session) -> Result<Exit> {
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
    let known = runtime.toolbox.all(&|prefix| name.starts_with(prefix), true).await;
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

async fn docs(session: &Session) -> Result<Docs> {
    let engine = session.started().await?;
    Ok(Docs::of_everything(&engine.tools().await, &engine.runtime().catalog, &engine.library()))
}

pub async fn doc(name: Option<&str>, session: &Session) -> Result<Exit> {
    match name {
        Some(name) if session.flags.json => console::out(&docs(session).await?.find(name, None)?.json),
        Some(name) => console::out(&docs(session).await?.find(name, None)?.text),
        None if session.flags.json => console::out(reference_json(&session.engine()?.library())),
        None => console::write_out(&reference_page(&session.engine()?.library())),
    }
    Ok(Exit::OK)
}

pub async fn apropos(pattern: &str, session: &Session) -> Result<Exit> {
    let rows = docs(session).await?.apropos(pattern)?;
    if session.flags.json {
        console::out_json(&rows);
    } else if rows.is_empty() {
        console::note("Nothing matches.");
    } else {
        console::table(rows.iter().map(|row| ["name", "kind", "summary"].map(|field| plain(&row[field]))));
    }
    Ok(Exit::OK)
}
