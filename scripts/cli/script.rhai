//! List and customise the shipped scripts
//! @mends

import "std/cli" as cli;
import "cli/shared/reference" as reference;

/// List the shipped scripts, and which the home overrides
fn cli_script__list() {
    let scripts = all();
    let names = scripts.shipped;
    for own in scripts.own { if own.name !in names { names.push(own.name); } }
    let rows = [];
    for name in names {
        let path = scripts.own.find(|it| it.name == name)?.path;
        let text = shipped_text(name + ".rhai");
        let source = if path == () { "built-in" } else if text != () { "overridden" } else { "home" };
        try { text = text ?? read_text(path); } catch { text = ""; }
        let description = text.find_all("^\\s*//![ \\t]*(.*\\S)").pop() ?? "";
        rows.push(#{ name: name, source: source, path: path, description: description });
    }
    cli::list(rows, |it| [it.name, it.source, it.description]);
}

/// Copy a shipped script into the home, to edit it
fn cli_script__eject(name) {
    let name = shipped_name(name);
    let file = home_file(name);
    if cli::is_taken(file) {
        cli::refuse(file + ": it already exists\n  help: `rhagent script diff` compares it with the shipped one");
    }
    write_text(file, shipped_text(name + ".rhai"));
    if flags().json { print_json(#{ name: name, path: file }) } else { print(file) }
    log("Delete the functions that you do not change, and they will keep following new releases.");
}

/// Show how the home's scripts differ from the shipped ones
/// @param name: string?
fn cli_script__diff(name) {
    let rows = [];
    for script in if name == () { all().shipped } else { [shipped_name(name)] } {
        let file = home_file(script);
        if !cli::is_taken(file) { continue; }
        let patch = diff_texts(shipped_text(script + ".rhai"), read_text(file), `builtin/${script}.rhai`, file);
        if patch != "" { rows.push(#{ name: script, diff: patch }); }
    }
    if flags().json { return print_json(rows); }
    if rows.is_empty() { log("No script in the home differs from a shipped one."); }
    for row in rows { print(row.diff.replace_all("\\n$", "")); }
}

/// Write Rhai definition files, from which an editor completes and checks scripts
/// @param folder: string? [default: the home's definitions/]
fn cli_script__definitions(folder) {
    let paths = cli::or_refuse(|| catalog("paths"));
    let folder = folder ?? paths.home + "/definitions";
    let files = cli::or_refuse(|| reference::definition_files());
    for name in files.keys() {
        let file = `${folder}/${name}`;
        write_text(if file.starts_with("/") { file } else { `${paths.start}/${file}` }, files[name]);
        print(file);
    }
}

private fn all() { cli::or_refuse(|| catalog("scripts")) }

private fn home_file(name) { `${catalog("paths").home}/scripts/${name}.rhai` }

private fn shipped_name(typed) {
    let name = typed.replace_all("(\\.rhai)+$", "");
    let known = all().shipped;
    if name !in known { cli::refuse(unknown_name("script", typed, known)); }
    name
}
