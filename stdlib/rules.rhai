//! Matches calls against permission rules that came from Claude Code or Codex, which are in `permissions().rules`.

import "std/shell" as shell;

/// The first of some rules that restrict which applies to a call. One part of a command is enough.
/// @param request: Request The call.
/// @param rules: array Each has its `text` as written, a `kind` and a `pattern`.
/// @returns string The rule's text, or `()`.
fn restricting(request, rules) {
    let command = command_of(request) ?? if request.tool == "send_input" { request.args.text };
    let commands = ();
    let files = ();
    for rule in rules {
        if command != () && rule.kind in ["read", "edit"] {
            files = files ?? shell::files_in(command);
            for path in files[rule.kind] {
                if path != "" && fits_path(placed(request, path), rule.pattern) { return rule.text; }
            }
        } else if rule.kind != "command" {
            if fits(request, rule) { return rule.text; }
        } else if command != () {
            commands = commands ?? shell::commands_in(command);
            if fits_command(command, commands, rule.pattern) { return rule.text; }
        }
    }
}

/// Whether rules that allow cover all of a call.
/// @param request: Request The call.
/// @param rules: array As for `restricting`.
/// @param prefixes: array Word prefixes that may cover other parts of a command.
/// @returns bool True if it needs no approval.
fn cover(request, rules, prefixes) {
    for rule in rules {
        if rule.kind == "command" { prefixes.push(rule); } else if fits(request, rule) { return true; }
    }
    command_of(request) != () && shell::allowed_by(command_of(request), prefixes)
}

private fn command_of(request) {
    if request.tool in ["run_shell", "start_process", "request_sandbox_access"] { request.args.command }
}

private fn fits_command(whole, commands, pattern) {
    for command in commands {
        if shell::fits_pattern(command, pattern) { return true; }
    }
    // A plain prefix also binds behind options, as in `git -C sub push`.
    let start = pattern.sub_string(0, pattern.len() - 2);
    pattern.ends_with(" *") && "*" !in start && shell::denied_by(whole, [start]) != ()
}

private fn fits(request, rule) {
    let tool = request.tool;
    switch rule.kind {
        "tool" => tool.matches_pattern(rule.pattern),
        "edit" => request.path != () && fits_path(request.path, rule.pattern),
        "read" => tool in ["read_file", "search", "list_files"] && fits_path(placed(request, request.args.path ?? "."), rule.pattern),
        "host" => tool == "web_fetch" && (url_host(request.args.url) ?? "").matches_pattern(rule.pattern),
        "agent" => tool == "run_agent" && request.args.agent.to_lower().matches_pattern(rule.pattern),
        "skill" => tool == "read_skill" && request.args.skill.matches_pattern(rule.pattern),
        _ => false,
    }
}

private fn placed(request, given) {
    let whole = if given.starts_with("/") || given.starts_with("~") { given } else { `${request.cwd}/${given}` };
    let real = real_path(whole) ?? whole.replace_all(`/(\./)+`, "/");
    let top = request.root + "/";
    if real.starts_with(top) { real.sub_string(top.len()) } else { real }
}

// A path is from the project's top unless it lies outside.
private fn fits_path(path, glob) {
    if glob.starts_with("/") != path.starts_with("/") {
        if path.starts_with("/") { return false; }
        path = `${project_root()}/${path}`;
    }
    path.matches_glob(glob) || path.matches_glob(glob + "/**")
}
