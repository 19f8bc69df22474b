//! Keeps language servers running, and adds the errors and warnings that an edit brought to its result.
//! @when script.diagnostics
//!
//! It needs a table in config.toml for each server:
//!
//!     [script.diagnostics.ruff]
//!     command = ["ruff", "server"]
//!     files = "**/*.py"
//!
//! There, `seconds = 20` is how long to wait for an answer, and `options` are its `initializationOptions`.

import "std/lsp" as lsp;

/// Keeps the text from before the edit, so that what was wrong already is not reported.
fn on_call(request) {
    if servers_for(request.path).is_empty() { return; }
    try { run_state.set(request.path, read_text(request.path)); } catch { run_state.set(request.path, ""); }
}

fn on_result(request, output) {
    let servers = servers_for(request.path);
    if servers.is_empty() || request.is_error || !exists(request.path) { return; }
    let texts = [run_state.get(request.path) ?? "", read_text(request.path)];
    run_state.set(request.path, texts[1]);

    let lines = [];
    for name in servers.keys() {
        // A server that fails must not cost the agent its result.
        try { lines += brought(name, servers[name], request.path, texts); } catch (error) { warn_once(name, error); }
    }
    if lines.is_empty() { return; }
    if lines.len() > 20 { lines = lines.extract(0, 20) + [`and ${lines.len() - 20} more`]; }
    output + "\n\nThis edit brought:\n" + lines.join("\n")
}

private fn servers_for(path) {
    let servers = #{};
    if path == () || path.starts_with("/") { return servers; }
    let all = config().script.diagnostics;
    for name in all.keys() {
        if type_of(all[name]) != "map" || type_of(all[name].files) != "string" || type_of(all[name].command) != "array" {
            warn_once(name, `[script.diagnostics.${name}] needs a list as its command, and a glob as its files`);
        } else if path.matches_glob(all[name].files) {
            servers[name] = all[name];
        }
    }
    servers
}

/// A line for each problem that the second text has and the first has not.
private fn brought(name, settings, path, texts) {
    let seconds = settings.seconds ?? 20;
    let found = with_process(name, settings.command, |server| {
        let checked_at = clock();
        if server.fresh {
            lsp::initialize(server, settings.options, seconds);
        } else {
            // Commands change files too, and the server would go by what they held before.
            let times = file_times(settings.files);
            let since = (conversation_state.get(name) ?? 0.0) - 0.1;
            let paths = times.keys();
            lsp::files_changed(server, paths.filter(|it| times[it] >= since));
        }
        conversation_state.set(name, checked_at);
        lsp::diagnose(server, path, texts, seconds)
    });
    let known = found[0].map(|it| it.message);
    let lines = [];
    for it in found[1].filter(|it| (it.severity ?? 1) <= 2) {
        let at = known.index_of(it.message);
        if at >= 0 { known.remove(at); continue; }
        let start = it.range.start;
        lines.push(`${path}:${start.line + 1}:${start.character + 1}: ${it.message.split("\n")[0].shorten(300)} (${trim(`${name} ${it.code}`)})`);
    }
    lines
}

private fn warn_once(name, error) {
    if run_state.get(`/warned of ${name}`) == true { return; }
    run_state.set(`/warned of ${name}`, true);
    log("warning", `no diagnostics from ${name}: ${if type_of(error) == "map" { error.message } else { error }}`);
}
