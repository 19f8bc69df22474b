//! `rhagent acp`: serves an editor with the command line's flags.

use rhagent_core::Result;
use rhagent_host::Builder;
use serde_json::json;

use super::flags::Shared;
use super::{Exit, Session};
use crate::acp::{Launcher, serve};

#[derive(clap::Args)]
pub struct Args {
    /// The agent that the editor talks to [default: main]
    #[arg(long, short, value_name = "NAME")]
    agent: Option<String>,
    /// Be `rhagent login PROVIDER`. An editor can only add arguments to the command that it starts
    #[arg(long, hide = true, value_name = "PROVIDER")]
    pub login: Option<String>,
}

pub async fn run(args: Args, session: &Session) -> Result<Exit> {
    let (Shared { yes, verbose, effort, .. }, model) = (&session.flags, session.flags.model());
    let flags = json!({ "agent": args.agent, "yes": yes, "verbose": verbose, "model": model, "effort": effort });
    let builder = Builder { is_attended: true, ..session.builder() };
    serve(Launcher { builder, flags }, &session.interrupt).await;
    Ok(Exit::OK)
}
