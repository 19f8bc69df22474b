//! `rhagent extension install`, `update` and `remove`.

use rhagent_core::Result;

use super::{Exit, Session, install, packages};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Install a package or a Claude Code plugin, from a folder or from git
    Install(install::Args),
    /// Fetch a package again, or all of them, and show what has changed
    Update { name: Option<String> },
    /// Delete a package, with its tools and skills
    Remove { name: String },
}

pub async fn run(command: Command, session: &Session) -> Result<Exit> {
    match command {
        Command::Install(args) => install::install(&args, session).await,
        Command::Update { name } => install::update(name.as_deref(), session).await,
        Command::Remove { name } => packages::remove(&name, session),
    }
}
