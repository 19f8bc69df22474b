//! Search the documentation

import "std/cli" as cli;

/// Find tools, agents, skills and Rhai functions
fn cli_apropos(regex) {
    cli::show_notes();
    let rows = cli::or_refuse(|| apropos(regex));
    if rows.is_empty() && !flags().json { return log("Nothing matches."); }
    cli::list(rows, |it| [it.name, it.kind, it.summary]);
}
