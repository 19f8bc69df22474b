//! /preset NAME sets the model, the effort and the mode at once. It also defines the mode `docs`.
//!
//!     [script.presets.quick]
//!     model = "cheap"
//!     mode = "docs"

/// Switch to a preset from the config: /preset NAME
fn cmd_preset(repl, name) {
    let presets = config().script.presets ?? #{};
    if name !in presets { return "The presets are: " + presets.keys().join(", "); }
    for setting in presets[name].keys() { repl[setting] = presets[name][setting]; }
    repl.preset = name;
}

fn status_line(repl) { if repl.preset != () { `preset: ${repl.preset}` } }

/// Markdown is edited without asking, and no other file at all
fn mode_docs(request) {
    import "std/permissions" as permissions;
    if request.path == () || permissions::is_protected(request.path) { return; }
    if request.path.ends_with(".md") { allow() } else { deny("only Markdown may change in this mode") }
}
