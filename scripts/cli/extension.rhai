//! Start, list and switch extensions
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
    if !flags().json { log("`rhagent extension enable NAME` turns one on, and says what it needs."); }
}

/// Turn an extension on, and say what it needs
fn cli_extension__enable(name) {
    let extension = find_extension(name);
    let disabled = config().extensions.disabled;
    if name in disabled { cli::or_refuse(|| set_setting("extensions.disabled", disabled.filter(|it| it != name))); }
    let text = if extension.path != () { read_text(extension.path) } else { shipped_text(`extensions/${name}.rhai`) };
    let comment = (text ?? "").find_all(`^(?://!.*\n)*`)[0].find_all(`(?m)^//! ?([^\r\n]*)`);
    let setting = comment.find(|line| line.starts_with("@when "))?.sub_string("@when ".len());
    if setting != () && setting.split(".").reduce(|table, key| table?[key], config()) == () {
        // An empty table turns a shipped one on. What another's setting must hold, only its comment knows.
        if extension.path != () || !setting.starts_with("script.") { cli::refuse(`${name} is on once config.toml sets ${setting}`); }
        cli::or_refuse(|| set_setting(setting, #{}));
    }
    let about = comment.filter(|line| !line.starts_with("@")).join("\n");
    if flags().json { return print_json(#{ name: name, enabled: true, about: about }); }
    print(`${name} is on. In a REPL that is running, /reload picks it up.${"\n\n"}${about}`);
}

/// Turn an extension off, and keep its settings
fn cli_extension__disable(name) {
    find_extension(name);
    let disabled = config().extensions.disabled;
    if name !in disabled { cli::or_refuse(|| set_setting("extensions.disabled", disabled + [name])); }
    if flags().json { print_json(#{ name: name, enabled: false }) } else { print(`${name} is off.`) }
}

private fn find_extension(name) {
    let all = cli::or_refuse(|| catalog("extensions"));
    let found = all.find(|it| it.name == name && it.source != "package");
    if found == () && all.some(|it| it.name == name) { cli::refuse(`${name} is a package, which is on until you remove it`); }
    found ?? cli::refuse(unknown_name("extension", name, all.map(|it| it.name)))
}

private fn origin(extension) {
    if extension.enabled { return `${extension.source} ${extension.version}`; }
    if extension.name in config().extensions.disabled { "disabled" } else { "off" }
}

/// Everything that it defines, each as it is typed.
private fn parts(extension) {
    let parts = [];
    for kind in [["hooks", ""], ["commands", "/"], ["subcommands", "rhagent "], ["tools", ""], ["modes", "--mode "]] {
        for name in extension[kind[0]] ?? [] { parts.push(kind[1] + name); }
    }
    parts
}
