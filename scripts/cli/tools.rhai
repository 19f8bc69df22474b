//! List tools

import "std/cli" as cli;

/// List every tool, with its gate and where it is from
fn cli_tools__list() {
    cli::show_notes();
    let found = catalog("tools");
    for problem in found.problems { log(problem); }
    cli::list(found.all, |it| [it.name, it.gate, it.source.split("/")[-1], it.description]);
}
