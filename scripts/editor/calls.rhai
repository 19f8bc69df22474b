//! How a tool call looks in an editor: its title, kind and place, and its diff or output.

import "repl/calls" as calls;
import "repl/look" as look;

/// What each tool does, for its icon.
fn kinds() {
    #{
        read_file: "read", list_files: "read", read_skill: "read", search: "search", web_fetch: "fetch",
        write_file: "edit", edit_file: "edit", apply_patch: "edit", todo: "think", run_agent: "think",
        run_shell: "execute", start_process: "execute", send_input: "execute", run_script: "execute",
    }
}

/// Some providers number the calls of each run from the start.
fn id(event) { `${event.run}-${event.id}` }

fn describe(event) {
    let asker = if event.parent == () { "" } else { `[${event.agent}] ` };
    let kind = kinds()[event.tool] ?? "other";
    let path = event.args.path;
    let places = if kind != "other" && type_of(path) == "string" { [#{ path: absolute(path) }] } else { [] };
    if !places.is_empty() && type_of(event.args.offset) == "i64" && event.args.offset > 0 { places[0].line = event.args.offset; }
    #{ toolCallId: id(event), title: asker + paint(calls::title(event), "").to_string(), kind: kind, locations: places, rawInput: event.args }
}

/// The fields that change when a call ends.
fn outcome(result) {
    let status = if result.is_error { "failed" } else { "completed" };
    let changed = if result.diff == () { [] } else { diffs(result.diff) };
    if changed.is_empty() { return #{ status: status, content: [code(result.text.replace_all(`(?m)^\[hint: .*\n?`, ""))] }; }
    #{ status: status, content: changed.map(|it| it.diff), locations: changed.map(|it| it.place) }
}

fn code(text) { #{ type: "content", content: #{ type: "text", text: look::fenced(text) } } }

/// Each hunk of a unified diff: its `diff`, as the text before and after, and its `place`.
fn diffs(unified) {
    let hunks = [];
    for file in unified.replace_all("\x00", "␀").replace_all(`(?m)^(--- .*\n\+\+\+ .*\n@@ )`, "\x00$1").split("\x00").extract(1) {
        let path = absolute(file.find_all(`(?m)^(?:---|\+\+\+) (.*)`).extract(0, 2).filter(|name| name != "/dev/null")[-1]);
        for hunk in file.split("\n@@ ").extract(1) {
            let parts = `${hunk}${if hunk.ends_with("\n") { "" } else { "\n" }}`.split("\n", 2);
            let before = if !parts[0].starts_with("-0,0 ") { side(parts[1], `\+`) };
            let line = max(parse_int(parts[0].find_all(`\+(\d+)`)[0]), 1);
            hunks.push(#{ diff: #{ type: "diff", path: path, oldText: before, newText: side(parts[1], "-") }, place: #{ path: path, line: line } });
        }
    }
    hunks
}

/// A hunk's lines without those that are marked `other`, and without their marks.
private fn side(body, other) {
    let kept = body.replace_all("(?m)^" + other + `.*\n(?:\\.*\n)?`, "");
    kept.replace_all(`\n\\.*\n`, "").replace_all(`(?m)^[-+ ]`, "")
}

private fn absolute(path) { if path.starts_with("/") { path } else { `${cwd()}/${path}` } }
