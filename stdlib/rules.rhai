//! Matches calls against permission rules from Claude Code or Codex. The gate enforces those that deny or ask.

import "std/shell" as shell;

/// The first of some rules that restrict which applies to a call, as the gate reads them.
/// @param request: Request The call.
/// @param rules: array As for `cover`.
/// @returns string The rule's text, or `()`.
fn restricting(request, rules) {
    for rule in rules { if restricts(rule, request) { return rule.text; } }
}

/// Whether rules that allow cover all of a call.
/// @param request: Request The call.
/// @param rules: array Each has its `text` as written, a `kind` and a `pattern`.
/// @param prefixes: array Word prefixes that may cover other parts of a command.
/// @returns bool True if it needs no approval.
fn cover(request, rules, prefixes) {
    for rule in rules {
        if rule.kind == "command" { prefixes.push(rule); } else if fits(request, rule) { return true; }
    }
    let command = request.effects.command;
    command != () && shell::allowed_by(command, prefixes)
}

private fn fits(request, rule) {
    let effects = request.effects;
    switch rule.kind {
        "tool" => [request.tool, effects.alias ?? request.tool].some(|name| name.matches_pattern(rule.pattern)),
        "edit" => request.path != () && fits_path(request.path, rule.pattern),
        "read" => effects.reads != () && fits_path(placed(request, effects.reads), rule.pattern),
        "agent" => effects.agent != () && effects.agent.to_lower().matches_pattern(rule.pattern),
        _ => effects[rule.kind] != () && effects[rule.kind].matches_pattern(rule.pattern),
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
