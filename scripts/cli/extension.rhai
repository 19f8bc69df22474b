//! Start and list extensions
//! @mends

import "std/cli" as cli;

/// Start an extension in the home
fn cli_extension__new(name) {
    let name = name.replace_all("(\\.rhai)+$", "");
    if name.find_all("^[A-Za-z0-9_-]+$").is_empty() || name.starts_with("test_") || name.ends_with("_test") {
        let help = "use letters, digits, - and _; test_NAME and NAME_test are for its tests";
        cli::refuse(to_json(name) + " cannot name an extension\n  help: " + help);
    }
    let folder = `${cli::or_refuse(|| catalog("paths")).home}/extensions/${name}`;
    let file = folder + ".rhai";
    if cli::is_taken(file) || exists(folder) { cli::refuse(file + ": an extension has this name already"); }
    let shipped = shipped_text(`extensions/${name}.rhai`);
    write_text(file, shipped ?? shipped_text("extension.template"));
    if flags().json { print_json(#{ name: name, path: file }) } else { print(file) }
    if shipped != () { return log("This overrides the shipped extension. Delete the functions that you do not change."); }
    log("Edit it, then run `rhagent check`. In the REPL, /reload picks it up. `rhagent doc on_start` describes a hook.");
}

/// List the extensions, with their hooks, commands, tools and origins
fn cli_extension__list() {
    cli::show_notes();
    cli::list(catalog("extensions"), |it| [it.name, origin(it), parts(it).join(", "), it.description]);
}

private fn origin(extension) { if extension.enabled { `${extension.source} ${extension.version}` } else { "disabled" } }

/// Everything that it defines, each as it is typed.
private fn parts(extension) {
    let parts = [];
    for kind in [["hooks", ""], ["commands", "/"], ["subcommands", "rhagent "], ["tools", ""], ["modes", "--mode "]] {
        for name in extension[kind[0]] ?? [] { parts.push(kind[1] + name); }
    }
    parts
}
