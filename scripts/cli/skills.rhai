//! List, show, create and remove skills

import "cli/shared/definitions" as definitions;

/// List them, with where each is from and whether it is approved
fn cli_skills__list() { definitions::list("skill"); }

/// Show one whole
fn cli_skills__show(name) { definitions::show_one("skill", name); }

/// Write a file to start from
/// @param --description: string? When it should be used
/// @param --project: bool Put it in the project, not in the home
fn cli_skills__create(name, description, project) {
    let file = `${definitions::folder("skill", project)}/${name}/SKILL.md`;
    let rest = "---\nWrite the steps here. A file in this folder can be read once these steps name it.\n";
    definitions::create("skill", name, file, description, rest, project);
}

/// Delete its file
/// @param --project: bool Delete the project's, where the home has one too
fn cli_skills__remove(name, project) { definitions::delete("skill", name, project); }
