//! What "always" covers, and /permissions. A project's grants are kept in the user's state, never in the checkout.

import "extensions/sandbox" as sandbox;
import "repl/look" as look;
import "std/permissions" as rules;
import "std/shell" as shell;

/// What "always" would let through: its `key`, and what it `covers` in words. A protected path asks every time.
fn offer(request) {
    let command = command_of(request);
    if command != () {
        let prefixes = shell::prefixes_for(command);
        if !rules::allows_command(command, prefixes) { return #{ key: ["command", command], covers: "this exact command" }; }
        return #{ key: ["prefix"] + prefixes, covers: prefixes.map(|prefix| `${prefix} …`).join(" and ") };
    }
    if request.path != () {
        if rules::writes_protected(request) || ".git" in request.path.to_lower().split("/") { return; }
        if request.path.starts_with("/") { return #{ key: ["file", request.path], covers: "this file" }; }
        return #{ key: ["edits", "in this project"], covers: "edits in this project" };
    }
    switch request.tool {
        // A patch may touch any file, and what is sent to a process may be any command.
        "apply_patch" | "send_input" => (),
        "request_sandbox_access" => {
            let kind = if (request.args.host ?? "") != "" { "host" } else { "folder" };
            #{ key: [kind, request.args[kind]], covers: request.args[kind] }
        }
        "web_fetch" => {
            let site = request.args.url.find_all("^https?://[^/?#\\\\]*").get(0) ?? request.args.url;
            #{ key: ["site", site], covers: site }
        }
        _ => #{ key: ["tool", request.tool], covers: `any call of ${request.tool}` },
    }
}

/// Whether an earlier "always" covers a request, for which `grant` would be offered.
fn cover(repl, request, grant) {
    let keys = (repl.granted ?? []) + saved();
    if grant.key in keys { return true; }
    let prefixes = keys.filter(|key| key[0] == "prefix").map(|key| key[1]);
    command_of(request) != () && rules::allows_command(command_of(request), prefixes)
}

/// Notes that the user has let a command leave the sandbox, so that a rule does not ask again as it runs.
fn note_approval(repl, request) {
    repl.let_out = if request.tool == "request_sandbox_access" && command_of(request) != () { [request.run, command_of(request)] };
}

/// Whether a request is for the command that the user has just let out. That holds once.
fn was_just_approved(repl, request) {
    let let_out = repl.let_out;
    repl.let_out = ();
    request.tool == "run_shell" && let_out == [request.run, request.args.command]
}

fn add(repl, grant, is_saved) {
    let keys = if grant.key[0] == "prefix" { grant.key.extract(1).map(|prefix| ["prefix", prefix]) } else { [grant.key] };
    if is_saved {
        project_state.update("granted", |all| (all ?? []) + keys.filter(|key| key !in (all ?? [])));
    } else {
        repl.granted = (repl.granted ?? []) + keys;
    }
}

/// Lists the grants, or with `remove N` or `clear` takes them back.
fn manage(repl, rest) {
    let words = look::words(rest);
    let rows = [];
    for key in repl.granted ?? [] { rows.push(#{ key: key, place: "this conversation" }); }
    for key in saved() { rows.push(#{ key: key, place: "this project" }); }
    if modes().some(|mode| mode.name == "sandbox") {
        for key in sandbox::granted() { rows.push(#{ key: key, place: "the sandbox" }); }
    }
    if words.is_empty() { return list(rows); }
    let removed = if words == ["clear"] { rows } else { rows.filter(|row, at| words[0] == "remove" && `${at + 1}` in words) };
    if removed.is_empty() && words != ["clear"] { throw "write /permissions remove N, with a number from /permissions"; }
    for row in removed {
        let key = row.key;
        switch row.place {
            "this conversation" => repl.granted = repl.granted.filter(|it| it != key),
            "this project" => project_state.update("granted", |all| (all ?? []).filter(|it| it != key)),
            _ => sandbox::revoke(key[0], key[1]),
        }
    }
    look::done(`Removed ${look::counted(removed.len(), "permission")}.`);
}

private fn list(rows) {
    if rows.is_empty() { look::note(`Nothing is allowed by "always".`); }
    let lines = [];
    for (row, at) in rows {
        lines.push([`${at + 1} ${row.key[0]}`, [look::first_line(`${row.key[-1]}`), paint(`  for ${row.place}`, "dim")]]);
    }
    look::table(lines);
    let settings = permissions();
    for name in settings.keys() {
        if name != "mode" && !settings[name].is_empty() { look::note(`config.toml has ${name}: ${settings[name].join(", ")}`); }
    }
    if !rows.is_empty() { look::note("/permissions remove N takes one back, and /permissions clear all of them."); }
}

private fn saved() { project_state.get("granted") ?? [] }

private fn command_of(request) {
    let runs_one = request.tool in ["run_shell", "start_process", "request_sandbox_access"];
    if runs_one && (request.args.command ?? "") != "" { request.args.command }
}
