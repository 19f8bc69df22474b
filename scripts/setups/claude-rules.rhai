// Claude Code's permission rules, such as `Bash(git push *)`. Each becomes #{ text, kind, pattern }.

// We have nothing like these, so a rule on one has nothing to do.
const ABSENT_TOOLS = [
    "WebSearch", "NotebookEdit", "NotebookRead", "TodoWrite", "TodoRead", "SlashCommand", "BashOutput", "KillShell",
    "AskUserQuestion", "EnterPlanMode", "ExitPlanMode", "EnterWorktree", "ExitWorktree", "PowerShell", "LSP", "Monitor",
    "TaskCreate", "TaskGet", "TaskList", "TaskOutput", "TaskStop", "TaskUpdate", "CronCreate", "CronDelete", "CronList",
    "ScheduleWakeup", "RemoteTrigger", "PushNotification", "SendMessage", "Workflow", "Artifact", "ToolSearch",
];

const PARAMETERS = [
    "run_in_background", "dangerouslyDisableSandbox", "timeout", "command", "description", "model", "isolation",
];

// A rule on a whole tool covers these too.
const SIMILAR_TOOLS = #{ Bash: ["start_process"], Edit: ["write_file"], Read: ["search", "list_files"] };

fn add_rule(decision, written, anchor, file) {
    try {
        let rules = parse_rule(written, anchor, decision != "allow");
        if rules.is_empty() { this.leave_out(file, `${code(written)} has nothing to do, since there is no such tool here`); }
        this.rules[decision] += rules;
    } catch (why) {
        if type_of(why) != "string" { throw why; }
        if decision == "allow" { return this.leave_out(file, `${code(written)} allows nothing: ${why}`); }
        this.lose_guard(file, decision, `the ${decision} rule ${code(written)} is not in effect: ${why}`, written);
    }
}

// What one written rule comes to. It throws the reason if it cannot be used.
fn parse_rule(written, anchor, restricts) {
    let parts = written.trim().split("(", 2);
    let tool = parts[0].trim();
    let inside = parts.get(1) ?? "*)";
    if inside.pop(1) != ")" { throw "its bracket is not closed"; }
    inside = inside.trim();

    // Here a notebook is read and edited like any other file.
    if restricts && tool in ["NotebookEdit", "NotebookRead"] {
        let pattern = glob_of(if inside in ["*", ""] { "*.ipynb" } else { inside }, anchor, restricts);
        return [#{ text: written, kind: tool.sub_string(8).to_lower(), pattern: pattern }];
    }
    if tool in global::ABSENT_TOOLS { return []; }
    if inside == "*" || (inside == "" && restricts) {
        return whole_tools(tool, restricts).map(|name| #{ text: written, kind: "tool", pattern: name });
    }
    if ":" in inside && inside.split(":")[0].trim() in global::PARAMETERS && inside !in ["timeout:*", "command:*"] {
        throw "rules on parameters are not supported";
    }
    let found = kind_and_pattern(tool, inside, anchor, restricts);
    let patterns = if found[0] in ["agent", "skill"] { our_names_for(found[1], restricts) } else { [found[1]] };
    patterns.map(|pattern| #{ text: written, kind: found[0], pattern: pattern })
}

// What a plugin brings is `PLUGIN:NAME` there, and here may be just `NAME`.
fn our_names_for(name, restricts) {
    if name == "general-purpose" { return [name, "general"]; }
    if !restricts { return [name]; }
    if ":" !in name { return [name, "*:" + name]; }
    let short = name.split(":")[-1];
    if "*" in short { throw "it must name each one, since a plugin's are known here by their short names too"; }
    [name, short]
}

// The rules of a skill's `allowed-tools` and `disallowed-tools`. Each is YAML, or words with spaces or commas between.
fn skill_rules(places, fields, folder) {
    let setup = new_setup("skill");
    let variables = #{ CLAUDE_SKILL_DIR: folder ?? "", CLAUDE_PROJECT_DIR: places.root };
    for (decision, at) in ["allow", "deny"] {
        for written in rules_in(filled(fields[at] ?? "", variables, 0)) { setup.add_rule(decision, written, (), ""); }
    }
    setup.rules
}

fn rules_in(field) {
    let rules = [""];
    let depth = 0;
    for c in field.split("\n").filter(|line| !line.trim().starts_with("#")).join("\n") {
        if c == '(' { depth += 1; }
        if depth == 0 && c == '#' { break; }
        if depth == 0 && c in " \t\r\n,[]\"'" { rules.push(""); } else { rules[-1] += c; }
        if c == ')' { depth -= 1; }
    }
    rules.filter(|rule| rule !in ["", "-", ">", "|", ">-", "|-"])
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
    if tool in ["ReadMcpResourceTool", "ListMcpResourcesTool"] { return ["*__read_resource"]; }
    if tool == "*" && restricts { return ["*"]; }
    let found = if restricts && "mcp__".matches_pattern(tool) { ["*__*"] } else { [] };
    // Such as `*__delete_*`, which fits the tools of servers.
    if restricts && tool.starts_with("*") { found.push(tool); }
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
