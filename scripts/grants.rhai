//! What the answer "always" covers. The gate keeps the grants, and asks here in every front end.

import "std/permissions" as rules;
import "std/shell" as shell;

/// What "always" would let through. A protected path asks every time.
/// @param request: map The call, as the policy saw it.
/// @returns map The `keys` to store, each an array that starts with its kind, and what it `covers` in words. `()` offers none.
fn offer(request) {
    let command = request.effects.command;
    if rules::leaves_sandbox(request) { return one("unconfined", command, "this exact command, outside the sandbox"); }
    if command != () {
        let prefixes = shell::prefixes_for(command);
        if !rules::allows_command(command, prefixes) { return one("command", command, "this exact command"); }
        return #{ keys: prefixes.map(|it| ["prefix", it]), covers: prefixes.map(|it| `${it} …`).join(" and ") };
    }
    if request.path != () {
        if rules::writes_protected(request) || ".git" in request.path.to_lower().split("/") { return; }
        if request.path.starts_with("/") { return one("file", request.path, "this file"); }
        return one("edits", "in this project", "edits in this project");
    }
    // A patch may touch any file, and what is sent to a process may be any command.
    if request.tool == "apply_patch" || request.effects.input != () { return; }
    if request.tool == "request_sandbox_access" {
        import "std/sandbox" as sandbox;
        let asked = sandbox::asked(request.args);
        if asked == () { return; }
        if asked.kind == "git" { return one("git", "commits, branches and the like", "git's commits, branches and the like"); }
        let values = asked.values;
        return #{ keys: values.map(|it| [asked.kind, it]), covers: values.join(", ") };
    }
    if request.effects.host != () {
        let site = request.args.url.find_all("^https?://[^/?#\\\\]*").get(0) ?? request.args.url;
        return one("site", site, site);
    }
    one("tool", request.tool, `any call of ${request.tool}`)
}

/// Whether earlier answers cover a call.
/// @param asked: map Its `request`, the `keys` that `offer` gave for it, and all that are `granted`.
/// @returns bool True if nobody need be asked.
fn is_covered(asked) {
    let granted = asked.granted;
    if asked.keys.all(|key| key in granted) { return true; }
    let command = asked.request.effects.command;
    command != () && !rules::leaves_sandbox(asked.request) && rules::allows_command(command, granted.filter(|key| key[0] == "prefix").map(|key| key[1]))
}

private fn one(kind, value, covers) {
    #{ keys: [[kind, value]], covers: covers }
}
