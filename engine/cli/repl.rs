//! `rhagent` with no prompt: starts the REPL with the command line's flags.

use serde_json::{Value, json};

use super::{Exit, Session, run};
use crate::{Result, RunOptions, repl};

pub async fn run(args: run::Args, session: &Session) -> Result<Exit> {
    let options = RunOptions { model: None, ..args.flags.options(&session.flags)? };
    let resume = args.resume.map_or(args.latest.then_some(Value::Bool(true)), |id| Some(id.into()));
    let (yes, verbose) = (session.flags.yes, session.flags.verbose);
    let flags = json!({ "agent": args.flags.agent, "resume": resume, "yes": yes, "verbose": verbose });
    let build = async |builder| {
        let engine = session.adopt(builder)?;
        run::check_tool_names(engine, &options).await.map(|()| engine.clone())
    };
    repl::run(session.builder(), build, options.clone(), flags, session.abort.child_token()).await.map(Exit)
}
