// Claude Code's command hooks, and its status line as one more. The extension `claude-hooks` runs them.

const FIRST_EVENTS = [
    "SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUse", "Stop", "SubagentStop", "PreCompact",
    "Notification", "SessionEnd",
];

const LATER_EVENTS = ["PermissionRequest", "PostToolUseFailure", "SubagentStart", "PostCompact", "StopFailure"];

// A hook for one of these can keep something from happening.
const GUARDING_EVENTS = [
    "PreToolUse", "PermissionRequest", "UserPromptSubmit", "UserPromptExpansion", "PostToolBatch", "PreSkillShellCommand",
    "PreModelSwitch", "ConfigChange", "Elicitation", "ElicitationResult",
];

// What the matchers of some events are ever tried against here.
const OCCASIONS = #{
    SessionStart: ["startup", "resume", "compact"], SessionEnd: ["other"], Notification: ["permission_prompt"],
    StopFailure: ["unknown"],
};

const IN_NAMES = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-,| ";

fn add_claude_hooks(settings, file, events) {
    if settings.disableAllHooks == true || type_of(settings.hooks) != "map" { return; }
    // An approval covers the hooks in the file's order, which a table does not keep.
    for event in keys_in_order(file, ["hooks"]) {
        if event in events { this.add_hooks(event, settings.hooks[event], file, #{}); }
    }
}

fn add_hooks(event, groups, file, env) {
    for group in list(groups).map(|group| table(group)) {
        let matcher = regex_of(group.matcher ?? "");
        if event !in global::FIRST_EVENTS + global::LATER_EVENTS + ["statusLine"] {
            this.lose_hook(event, group, file, ", since there is no such event here");
        } else if matcher == () || type_of(group.hooks) != "array" {
            this.lose_hook(event, group, file, ": it needs a list of `hooks`, and a `matcher` with no look-around");
        } else {
            for entry in group.hooks { this.add_hook(event, matcher, table(entry), file, env); }
        }
    }
}

fn add_hook(event, matcher, entry, file, env) {
    if entry.type != "command" || text(entry.command) == () || entry.shell == "powershell" {
        return this.lose_hook(event, entry + #{ matcher: matcher }, file, ", since it is not a `command` for bash");
    }
    let hook = hook_of(entry) + #{ event: event, matcher: matcher, env: env };
    let names = matcher.sub_string(4, matcher.len() - 6).split("|");
    hook.is_idle = if event in global::OCCASIONS {
        !global::OCCASIONS[event].some(|occasion| occasion.fits_regex(matcher))
    } else {
        matcher.starts_with("^(?:") && names.all(|name| name in global::ABSENT_TOOLS)
    };
    if hook.is_idle { this.leave_out(file, `a hook for ${code(event)} does not run, since nothing here fits ${code(matcher)}`); }
    this.hooks.push(hook);
}

fn lose_hook(event, content, file, why) {
    let message = `a hook for ${code(event)} does not run${why}`;
    if event !in global::GUARDING_EVENTS { return this.leave_out(file, message); }
    // Its headers may hold a key.
    let shown = text(content.prompt) ?? text(content.tool) ?? text(content.matcher) ?? "";
    this.lose_guard(file, event, message, `${shown.shorten(500)} (SHA-256 ${sha256(content.to_json())})`.trim());
}

fn hook_of(entry) {
    let hook = #{
        command: entry.command,
        is_async: entry["async"] == true || entry.asyncRewake == true,
        blocks_on_failure: entry.onFailure == "block",
    };
    if type_of(entry.args) == "array" { hook.args = entry.args.map(|word| text(word) ?? ""); }
    if type_of(entry.timeout) in ["i64", "f64"] && entry.timeout > 0 { hook.timeout = entry.timeout * 1.0; }
    if text(entry["if"]) != () {
        // If the condition cannot be read, the hook always runs: it may be a guard.
        try { hook.only_if = parse_rule(entry["if"], (), true); } catch { hook.only_if = (); }
    }
    hook
}

// A matcher is a list of exact names if it has only names and separators, and otherwise a regular expression.
fn regex_of(matcher) {
    if text(matcher) == () { return; }
    matcher = matcher.trim();
    if matcher in ["", "*"] { return ""; }
    if matcher.to_chars().all(|c| c in global::IN_NAMES) {
        matcher.replace(",", "|");
        return `^(?:${matcher.split("|").map(|name| name.trim()).join("|")})$`;
    }
    if is_regex(matcher) { matcher }
}
