//! `rhagent trust`: shows what a project supplies, and stores the user's approval of exactly what was shown.

use rhagent_config::GUARD;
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
    /// Go on without the guards of other agents that are not in effect here, and approve nothing else
    #[arg(long, conflicts_with_all = ["all", "revoke"])]
    guards: bool,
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
    let asks = !args.all && !args.guards;
    if session.flags.json && asks {
        console::out_json(&engine.parts().config.trust.pending());
        return Ok(Exit::OK);
    }
    // Approved settings can name more folders, so it goes on until nothing new is pending.
    let mut seen = HashSet::new();
    loop {
        let trust = &engine.parts().config.trust;
        let mut pending = trust.pending();
        pending.retain(|it| !args.guards || it.kind == GUARD);
        pending.retain(|it| seen.insert((it.kind, it.name.clone(), it.path.clone())));
        if pending.is_empty() {
            break;
        }
        let mut chosen = Vec::new();
        for definition in pending {
            let title =
                escape_controls(&format!("{} {} ({})", definition.kind, definition.name, definition.path.display()))
                    .replace('\n', "\\n");
            let is_guard = definition.kind == GUARD;
            if asks {
                let shown: String = trust.review(&definition).lines().map(|line| format!("  │ {line}\n")).collect();
                console::write_out(&format!("\n{title}\n{shown}"));
                let unanswered = Error::config("nobody is here to answer, so it is not approved")
                    .help("`rhagent trust --all` approves without asking");
                if brought::ask(if is_guard { "Go on without it?" } else { "Approve it?" })?.ok_or(unanswered)? {
                    trust.approve(&[definition])?;
                }
                continue;
            }
            console::out(format_args!("{} {title}", if is_guard { "Going on without the" } else { "Approving" }));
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
