//! `rhagent models`, and the trial of one model by `rhagent check --model`.

use super::{Exit, Session};
use crate::console;
use crate::types::Result;

#[derive(clap::Args)]
pub struct Args {
    /// Only the models whose name holds this
    word: Option<String>,
}

pub async fn list(args: &Args, session: &Session) -> Result<Exit> {
    let names = session.engine()?.runtime().models.names();
    names.iter().filter(|name| args.word.as_ref().is_none_or(|word| name.contains(word))).for_each(console::out);
    Ok(Exit::OK)
}

/// Follows `check`'s own report, when `--model` is given.
pub async fn try_out(_session: &Session) -> Result<Exit> {
    Ok(Exit::OK)
}
