//! Gives a skill its `allowed-tools`, and takes away its `disallowed-tools`, for the turn in which it is started.

fn on_start(run) {
    if run.subagent || "[This is the skill " !in run.task { return; }
    for name in run.task.find_all(`\[This is the skill ([^,\]]+)`).extract(0, 1) {
        // Text that only claims to be a skill, as in a piped file, does not begin as the skill does.
        let found = skills().find(|skill| skill.name == name);
        if found != () && run.task.starts_with(found.read(#{}, "$").split("$")[0].split("\n")[0]) { start(found); }
    }
}

fn on_result(request, output) {
    if request.tool == "read_skill" && !request.is_error && (request.args.resource ?? "") == "" { start(skill(request.args.skill)); }
}

fn on_tool(request) {
    for rule in run_state.get("deny") ?? [] {
        if restricts(rule, request) { return deny(`the skill in use disallows ${rule.text}`); }
    }
}

fn on_confirm(request) {
    let allowed = run_state.get("allow");
    let would_leave_sandbox = request.blocked && request.mode == "sandbox";
    if allowed == () || request.must_ask || would_leave_sandbox || request.tool == "request_sandbox_access" { return; }
    import "std/permissions" as permissions;
    if permissions::covered_by(request, allowed) { allow() }
}

private fn start(skill) {
    let rules = skill.tool_rules();
    for decision in if rules == () { [] } else { ["allow", "deny"] } {
        run_state.set(decision, (run_state.get(decision) ?? []) + rules[decision]);
    }
}
