//! What `rhagent agents` and `rhagent skills` have in common. `kind` is "agent" or "skill".

import "std/cli" as cli;

/// Every definition that was found, whether or not it is in effect.
fn all(kind) { catalog(kind + "s").all }

fn folder(kind, in_project) {
    let paths = catalog("paths");
    let top = if in_project { paths.project } else { paths.home };
    if top == () { cli::refuse("this folder is not a project"); }
    `${top}/${kind}s`
}

fn list(kind) {
    warn_of_problems(kind);
    let rows = all(kind).filter(|it| !it.shadowed).map(|it| without_text(it));
    if rows.is_empty() && !flags().json {
        return log("There are no " + kind + "s. `rhagent " + kind + "s create NAME` starts one.");
    }
    cli::list(rows, |it| [it.name, it.source, standing(it), it.description]);
}

/// Shows the one in effect, or failing that the one that waits for approval.
fn show_one(kind, name) {
    let found = named(kind, name);
    let row = found.filter(|it| it.approved).pop() ?? found[-1];
    if flags().json { return print_json(row); }
    let fields = without_text(row);
    for field in ["name", "description"] + fields.keys() {
        let value = cli::plain(fields.remove(field));
        if value !in ["", "[]", "{}"] { print(escape_controls(`${field}: ${value}`)); }
    }
    print("\n" + escape_controls(row.prompt ?? row.body));
}

/// Writes a new one. `rest` is what follows its description.
fn create(kind, name, file, description, rest, in_project) {
    let fits = !name.find_all("^[\\p{Alphabetic}\\p{N}][\\p{Alphabetic}\\p{N}_-]*$").is_empty();
    if !fits || name.bytes > 64 || name.to_lower() in ["readme", "skill"] {
        let help = "use at most 64 letters, digits, `-` and `_`, and neither `readme` nor `skill`";
        cli::refuse("`" + name + "` cannot be a name\n  help: " + help);
    }
    for path in [file, `${folder(kind, in_project)}/${name}.md`] {
        if cli::is_taken(path) { cli::refuse(path + ": it already exists\n  help: edit it, or choose another name"); }
    }
    let description = description ?? `Say here when this ${kind} should be used.`;
    write_text(file, "---\nname: " + name + "\ndescription: " + to_json(description) + "\n" + rest);
    if flags().json { print_json(#{ name: name, path: file }) } else { print(file) }
    if in_project { log("Once you have edited it, approve it with `rhagent trust`."); }
}

/// Only a file in our own folders is deleted. One in another tool's folder is that tool's too.
fn delete(kind, name, in_project) {
    let files = named(kind, name).map(|it| it.path).filter(|path| path != ());
    let paths = catalog("paths");
    for top in if in_project { [paths.project] } else { [paths.home, paths.project] } {
        let own = `${top}/${kind}s/`;
        let target = files.find(|file| top != () && file.starts_with(own));
        if target == () { continue; }
        // A skill that has a folder of its own goes with it.
        let skill_folder = target.find_all("(?i)^(.*)/skill\\.\\w+$").pop();
        if kind == "skill" && skill_folder != () && skill_folder + "/" != own { target = skill_folder; }
        remove_path(target);
        return if flags().json { print_json(#{ name: name, path: target }) } else { print(`Removed ${target}`) };
    }
    let place = if files.is_empty() { "it is built in" } else { `it is defined in ${files[-1]}` };
    cli::refuse(`this ${kind} cannot be removed here: ${place}`);
}

private fn named(kind, name) {
    warn_of_problems(kind);
    let rows = all(kind);
    let found = rows.filter(|it| it.name == name);
    if found.is_empty() { cli::refuse(unknown_name(kind, name, rows.map(|it| it.name))); }
    found
}

private fn warn_of_problems(kind) {
    let count = catalog(kind + "s").problems;
    if count > 0 { log("warning", cli::counted(count, "problem") + " in agent and skill files; `rhagent check` lists them"); }
}

private fn without_text(row) {
    for field in ["prompt", "body", "shadowed"] { row.remove(field); }
    row
}

private fn standing(row) {
    if !row.approved { return "not approved"; }
    if !row.shadows.is_empty() { return `shadows ${row.shadows[-1]}`; }
    if row.source == "project" { "approved" } else { "" }
}
