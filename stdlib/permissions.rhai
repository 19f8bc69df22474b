//! The meaning of the approval modes and of the rules under [permissions].

/// Whether the mode or a rule lets a call run without asking.
/// @param request: Request The call.
/// @returns bool True if it needs no approval.
fn allows(request) {
    if request.mode == "accept-all" { return true; }
    let rules = permissions();
    if leaves_sandbox(request) { return allows_command(request.effects.command, rules.allow_unconfined); }
    if request.path != () {
        if writes_protected(request) { return false; }
        if request.mode == "auto-edit" || rules.allow_write.some(|glob| covers(glob, request)) { return true; }
    }
    let by_name = rules.allow_tools.some(|pattern| request.tool.matches_pattern(pattern));
    if !by_name && rules.rules != () {
        import "std/rules" as imported;
        by_name = imported::cover(request, rules.rules.allow, rules.allow_shell);
    }
    let command = request.effects?.command;
    if command == () { return by_name; }
    if by_name { !names_protected(command) } else { allows_command(command, rules.allow_shell) }
}

/// Whether some of another agent's rules cover a call, as they would under [permissions].
/// @param request: Request The call.
/// @param rules: array Rules that allow, as `std/rules` takes them.
/// @returns bool True if they do.
fn covered_by(request, rules) {
    import "std/rules" as imported;
    let command = request.effects?.command;
    let is_guarded = leaves_sandbox(request) || (request.path != () && writes_protected(request))
        || (command != () && names_protected(command));
    !is_guarded && imported::cover(request, rules, [])
}

/// Whether word prefixes let a command run without asking. None covers a command that names a protected path.
/// @param command: string A bash command line.
/// @param prefixes: array As in `allow_shell`.
/// @returns bool True if it needs no approval.
fn allows_command(command, prefixes) {
    import "std/shell" as shell;
    shell::allowed_by(command, prefixes) && !names_protected(command)
}

/// Whether a call would run a command outside the sandbox. The agent may have rewritten what that command runs, so
/// only `allow_unconfined` covers it.
/// @param request: Request The call.
/// @returns bool True if no rule for running a command counts.
fn leaves_sandbox(request) {
    request.effects?.command != () && request.effects.confinable == "no"
        && (request.mode == "sandbox" || request.tool == "request_sandbox_access")
}

/// Whether an imported rule denies reading something.
/// @returns bool True if one does.
fn hides_files() {
    (permissions().rules?.deny ?? []).some(|rule| rule.kind == "read")
}

/// Whether a call writes a protected path, under that name or behind a link.
/// @param request: Request A call that has a `path`.
/// @returns bool True if no rule may cover it.
fn writes_protected(request) {
    is_protected(request.path) || (request.aliases ?? []).some(|path| is_protected(path) || path.starts_with(".git"))
}

/// The entry of `deny_shell` that a call runs into.
/// @param request: Request The call.
/// @returns string The entry, or `()`.
fn forbids(request) {
    let command = request.effects?.command ?? request.effects?.input;
    if command != () { denied_prefix(command, permissions().deny_shell) }
}

/// Whether writing to a path could change what agents are allowed to do. No rule and no `auto-edit` covers one.
/// @param path: string A path with links resolved.
/// @returns bool True if any part of it is in `protected_names()`.
fn is_protected(path) {
    let names = protected_names();
    path.to_lower().split("/").some(|part| part in names)
}

/// The files and folders that hold agents' definitions, settings and keys.
/// @returns array Their names.
fn protected_names() {
    guarded_names()
}

private fn covers(glob, request) {
    let path = request.path;
    // Where `site/[id]` is a real folder, the rule does not also mean `site/i`.
    let named = glob.find_all(`^(?:\./)?([^*?]*[\]}])`).get(0);
    if named != () && !path.starts_with(named) && exists(`${request.root}/${named}`) { return false; }
    path.matches_glob(glob) || path.starts_with(if glob.ends_with("/") { glob } else { glob + "/" })
}

private fn names_protected(command) {
    let parsed = parse_shell(command);
    let words = parsed.writes.map(|write| write.target);
    for part in parsed.commands { words += part.words; }
    words.some(|word| is_protected(word.split("=")[-1]))
}
