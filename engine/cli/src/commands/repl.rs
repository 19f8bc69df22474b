//! `rhagent` with no prompt: starts the REPL with the command line's flags.

use std::io::IsTerminal;

use rhagent_core::{Error, Result};
use rhagent_host::Builder;
use serde_json::{Value, json};

use super::flags::Shared;
use super::{Exit, Session, run};
use crate::repl;

pub async fn run(args: run::Args, session: &Session) -> Result<Exit> {
    if !args.images.is_empty() {
        return Err(Error::config("--image is for a headless run").help("in the REPL, attach one with @path"));
    }
    let resume = args.resume.map_or(args.latest.then_some(Value::Bool(true)), |id| Some(id.into()));
    let (Shared { yes, verbose, effort, .. }, model) = (&session.flags, session.flags.model());
    let is_attended = std::io::stdin().is_terminal();
    let flags = json!({
        "agent": args.flags.agent, "resume": resume, "yes": yes, "verbose": verbose, "model": model, "effort": effort,
        "piped": !is_attended, "prompt": args.prompt.join(" "),
    });
    let build = async |builder| {
        let engine = session.adopt(builder)?;
        Ok((engine.clone(), args.flags.options(None, engine).await?))
    };
    let code =
        repl::run(Builder { is_attended, ..session.builder() }, build, flags, session.abort.child_token()).await?;
    Ok(if code <= 1 && session.budget.has_stopped_work() { rhagent_core::Status::Limit.into() } else { Exit(code) })
}
