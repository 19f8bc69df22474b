// Claude Code's command hooks. The extension `claude-hooks` runs them.

const EVENTS = [
    "SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUse", "Stop", "SubagentStop", "PreCompact",
    "Notification", "SessionEnd",
];

const IN_NAMES = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-,| ";

fn add_hooks(event, groups, file, env) {
    if event !in global::EVENTS {
        return this.leave_out(file, `hooks for ${code(event)} do not run, since there is no such event here`);
    }
    for group in list(groups).map(|group| table(group)) {
        let matcher = regex_of(group.matcher ?? "");
        if matcher == () || type_of(group.hooks) != "array" {
            this.lose_hook(event, file, ": it needs a list of `hooks`, and a plain `matcher`");
            continue;
        }
        for entry in group.hooks.map(|entry| table(entry)) {
            if entry.type == "command" && text(entry.command) != () {
                this.hooks.push(hook_of(entry) + #{ event: event, matcher: matcher, env: env });
            } else {
                this.lose_hook(event, file, ", since its `type` is not `command`");
            }
        }
    }
}

// One that may be a guard is mentioned at each start. A package's is mentioned when it is installed.
fn lose_hook(event, file, why) {
    let message = `a hook for ${code(event)} does not run${why}`;
    if event == "PreToolUse" && this.folder == () { this.warn(file, message, ()); } else { this.leave_out(file, message); }
}

fn hook_of(entry) {
    let hook = #{ command: entry.command, is_async: entry["async"] == true || entry.asyncRewake == true };
    if type_of(entry.args) == "array" { hook.args = entry.args.map(|word| text(word) ?? ""); }
    if type_of(entry.timeout) in ["i64", "f64"] && entry.timeout > 0 { hook.timeout = entry.timeout; }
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
