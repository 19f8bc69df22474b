// Claude Code's permission rules, such as `Bash(git push *)`. Each becomes #{ text, kind, pattern }.

// We have nothing like these, so a rule on one has nothing to do.
const ABSENT_TOOLS = [
    "WebSearch", "NotebookEdit", "NotebookRead", "TodoWrite", "TodoRead", "SlashCommand", "BashOutput", "KillShell",
    "AskUserQuestion", "EnterPlanMode", "ExitPlanMode", "EnterWorktree", "PowerShell", "LSP", "Monitor",
];

const PARAMETERS = [
    "run_in_background", "dangerouslyDisableSandbox", "timeout", "command", "description", "model", "isolation",
];

// A rule on a whole tool covers these too.
const SIMILAR_TOOLS = #{ Bash: ["start_process"], Edit: ["write_file"], Read: ["search", "list_files"] };

fn add_rule(decision, written, anchor, file) {
    try {
        this.rules[decision] += parse_rule(written, anchor, decision != "allow");
    } catch (why) {
        if type_of(why) != "string" { throw why; }
        if decision == "allow" { return this.leave_out(file, `${code(written)} allows nothing: ${why}`); }
        let help = "reword it, or use [permissions] in config.toml";
        this.warn(file, `the ${decision} rule ${code(written)} is not in effect: ${why}`, help);
    }
}

// What one written rule comes to. It throws the reason if it cannot be used.
fn parse_rule(written, anchor, restricts) {
    let parts = written.trim().split("(", 2);
    let tool = parts[0].trim();
    let inside = parts.get(1) ?? "*)";
    if inside.pop(1) != ")" { throw "its bracket is not closed"; }
    inside = inside.trim();

    if tool in global::ABSENT_TOOLS { return []; }
    if inside == "*" || (inside == "" && restricts) {
        return whole_tools(tool, restricts).map(|name| #{ text: written, kind: "tool", pattern: name });
    }
    if ":" in inside && inside.split(":")[0].trim() in global::PARAMETERS && inside !in ["timeout:*", "command:*"] {
        throw "rules on parameters are not supported";
    }
    let found = kind_and_pattern(tool, inside, anchor, restricts);
    [#{ text: written, kind: found[0], pattern: found[1] }]
}

fn kind_and_pattern(tool, inside, anchor, restricts) {
    let words = if inside.ends_with(":*") { inside.sub_string(0, inside.len() - 2) + " *" } else { inside };
    words.replace("\u00a0", " ");
    switch tool {
        "Bash" => {
            words.replace("\\(", "(");
            words.replace("\\)", ")");
            ["command", words]
        }
        "Read" => ["read", glob_of(inside, anchor, restricts)],
        "Edit" => ["edit", glob_of(inside, anchor, restricts)],
        // Claude Code passes these over, but whoever wrote one as a denial meant it.
        "Glob" | "Grep" if restricts => ["read", glob_of(inside, anchor, restricts)],
        "Write" | "MultiEdit" if restricts => ["edit", glob_of(inside, anchor, restricts)],
        "WebFetch" => {
            if !inside.starts_with("domain:") { throw "write it as WebFetch(domain:HOST)"; }
            ["host", trim_end(inside.split(":", 2)[1].trim(), ".").to_lower()]
        }
        "Agent" | "Task" => ["agent", inside.to_lower()],
        "Skill" => ["skill", trim_end(words, " *")],
        _ => throw "this tool takes no pattern",
    }
}

fn whole_tools(tool, restricts) {
    if tool.starts_with("mcp__") {
        if !restricts && "*" in tool.split("__")[1] { throw "it must name its server"; }
        return [our_name(tool)];
    }
    if tool == "*" && restricts { return ["*"]; }
    let found = [];
    for theirs in other_names() {
        if theirs == tool || (restricts && theirs.matches_pattern(tool)) {
            found += [our_name(theirs)] + (global::SIMILAR_TOOLS[theirs] ?? []);
        }
    }
    if found.is_empty() { throw "no such tool"; }
    found
}

// A path with one leading slash starts from `anchor`, or else from the project's top.
fn glob_of(path, anchor, restricts) {
    path = if path in ["~", "~/"] { "~/**" } else { trim_end(path, "/") };
    let is_one_name = "/" !in path || (restricts && path.ends_with("/**") && path.split("/").len() == 2);
    let glob = if path.starts_with("//") {
        path.sub_string(1)
    } else if path.starts_with("~/") {
        escape_glob(real_path(user_folder())) + path.sub_string(1)
    } else if path.starts_with("/") {
        escape_glob(anchor ?? ".") + path
    } else if is_one_name {
        if trim_end(path, "/**") == "." { "./**" } else { "**/" + path }
    } else {
        path
    };
    if !is_glob(glob) { throw "it is not a valid pattern"; }
    glob
}
