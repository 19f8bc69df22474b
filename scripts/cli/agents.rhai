//! List, show, create and remove agents

import "cli/shared/definitions" as definitions;
import "std/cli" as cli;

/// List them, with where each is from and whether it is approved
fn cli_agents__list() { definitions::list("agent"); }

/// Show one whole
fn cli_agents__show(name) { definitions::show_one("agent", name); }

/// Write a file to start from
/// @param --description: string? When it should be used
/// @param --project: bool Put it in the project, not in the home
fn cli_agents__create(name, description, project) {
    let file = `${definitions::folder("agent", project)}/${name}.md`;
    if definitions::all("agent").some(|it| it.name == name && it.source == "built-in") {
        let help = `choose another name, or to override it on purpose write ${file} by hand`;
        cli::refuse("`" + name + "` is a built-in agent\n  help: " + help);
    }
    let rest = "tools: read-only  # or full, or a list such as [read_file, search, run_shell]\n---\n"
        + "Say here who this agent is, how it should work, and what its answer should hold.\n";
    definitions::create("agent", name, file, description, rest, project);
}

/// Delete its file
/// @param --project: bool Delete the project's, where the home has one too
fn cli_agents__remove(name, project) { definitions::delete("agent", name, project); }
