//! `rhagent trust`: shows what a project supplies, and stores the user's approval of exactly what was shown.

use std::collections::HashSet;

use rhagent_core::text::escape_controls;
use rhagent_core::{Error, Result, Severity};

use super::{Exit, Session, brought};
use crate::console::{self, counted};

#[derive(clap::Args)]
pub struct Args {
    /// Approve everything pending, without asking
    #[arg(long, conflicts_with = "revoke")]
    all: bool,
    /// Forget every approval for this project
    #[arg(long)]
    revoke: bool,
}

pub fn run(args: &Args, session: &Session) -> Result<Exit> {
    if args.revoke {
        console::out(format_args!("Revoked {}.", counted(session.config()?.trust.revoke()?, "approval")));
        return Ok(Exit::OK);
    }
    let engine = session.adopt(rhagent_host::Builder { trust_project: false, ..session.builder() })?;
    // What does not load cannot be approved, and would otherwise just be missing.
    let parts = engine.parts();
    let problems = parts.config.problems.iter().chain(&parts.catalog.problems);
    problems.filter(|problem| problem.severity == Severity::Error).for_each(console::note);
    if session.flags.json && !args.all {
        console::out_json(&engine.parts().config.trust.pending());
        return Ok(Exit::OK);
    }
    // Approved settings can name more folders, so it goes on until nothing new is pending.
    let mut seen = HashSet::new();
    loop {
        let trust = &engine.parts().config.trust;
        let mut pending = trust.pending();
        pending.retain(|it| seen.insert((it.kind, it.name.clone(), it.path.clone())));
        if pending.is_empty() {
            break;
        }
        let mut chosen = Vec::new();
        for definition in pending {
            let title =
                escape_controls(&format!("{} {} ({})", definition.kind, definition.name, definition.path.display()))
                    .replace('\n', "\\n");
            if !args.all {
                let shown: String = trust.review(&definition).lines().map(|line| format!("  │ {line}\n")).collect();
                console::write_out(&format!("\n{title}\n{shown}"));
                let unanswered = Error::config("nobody is here to answer, so it is not approved")
                    .help("`rhagent trust --all` approves without asking");
                if brought::ask("Approve it?")?.ok_or(unanswered)? {
                    trust.approve(&[definition])?;
                }
                continue;
            }
            console::out(format_args!("Approving {title}"));
            chosen.push(definition);
        }
        if !chosen.is_empty() {
            trust.approve(&chosen)?;
        }
        engine.reload()?;
    }
    if seen.is_empty() {
        console::out("Nothing in this project waits for approval.");
    }
    Ok(Exit::OK)
}
