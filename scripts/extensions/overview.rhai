//! Tells the model where it is when a conversation begins: the top of the project, the branch, and a short git status.
//!
//! It ends the system prompt, and is kept as it was for the whole conversation, so that the provider's cache hits.

fn on_start(run) {
    // A batch or a script may have thousands of runs, and they are not saved.
    if run.subagent || !run.saved { return; }
    if run.first { conversation_state.set("text", overview()); }
    let text = conversation_state.get("text");
    if text != () { run.system += "\n\n" + text; }
}

private fn overview() {
    let names = [];
    try { names = list_folder(".").filter(|name| name !in [".git/", ".git"]); } catch { }
    if names.is_empty() { return; }
    let lines = ["When this conversation began, the project's top held: " + first_of(names, 40).join(" ")] + git_status();
    lines.map(|line| escape_controls(line).replace("\n", " ").shorten(800)).join("\n")
}

// The repository's settings can make git run a program, so it runs only where it can be confined.
private fn git_status() {
    if !exists(".git") { return []; }
    let lines = [];
    let is_empty = exists(".git/HEAD") && !exists(".git/index");
    if !is_empty && sandbox_problem() == () {
        let status = ["git", "--no-optional-locks", "-c", "core.fsmonitor=false", "status", "--short", "--branch"];
        try { lines = exec(status, #{ confine: true, timeout_seconds: 2 }).stdout.split("\n").filter(|line| line != ""); } catch { }
    }
    import "std/git" as git;
    if lines.is_empty() { return [`Branch: ${git::branch()}`]; }
    [`Branch: ${lines[0].sub_string(3)}`] + if lines.len() == 1 { ["Nothing is uncommitted."] } else { ["git status:"] + first_of(lines.extract(1), 15) }
}

private fn first_of(items, most) { items.extract(0, most) + if items.len() > most { [`… and ${items.len() - most} more`] } else { [] } }
