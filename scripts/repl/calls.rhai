//! How a tool call looks: one line, and under it a diff or the end of a command's output.

import "repl/look" as look;

/// The verb for each built-in tool, and the argument that follows it.
fn wording() {
    #{
        read_file: ["Read", "path"], list_files: ["List", "path"], search: ["Search", "pattern"],
        write_file: ["Write", "path"], edit_file: ["Edit", "path"], run_shell: ["Run", "command"],
        start_process: ["Start", "command"], check_process: ["Check", "process_id"],
        stop_process: ["Stop", "process_id"], web_fetch: ["Fetch", "url"], read_skill: ["Skill", "skill"],
        send_input: ["Send", "text"], save_extension: ["Save extension", "name"],
    }
}

/// A call in a few words, on one line.
fn title(made) {
    let args = made.args;
    let names = args.keys();
    let known = wording()[made.tool];
    let words = if made.tool == "run_agent" {
        [args.agent ?? made.tool, args.task]
    } else if made.tool == "apply_patch" {
        ["Patch", `${args.patch}`.find_all(`(?m)^\*\*\* (?:Add|Update|Delete) File: (.*)`).join(", ")]
    } else if made.tool == "request_sandbox_access" {
        import "std/sandbox" as sandbox;
        let asked = sandbox::asked(args);
        [if asked?.kind == "command" { "Run unconfined" } else if asked?.kind == "git" { "Allow" } else { `Allow ${asked?.kind}` }, (asked?.values ?? []).join(", ")]
    } else if made.tool == "todo" {
        ["Todo", ""]
    } else if known != () {
        [known[0], args[known[1]] ?? args.glob ?? "."]
    } else {
        [made.tool, names.map(|name| `${name}=${to_json(args[name])}`).join(" ")]
    };
    [paint(words[0], "bold"), " ", look::words(`${words[1]}`.shorten(300)).join(" ")]
}

/// Shows a call that has ended. Says whether that took more than one line.
fn show_ended(repl, made, with_diff, in_full) {
    let own = if !in_full { ask_extensions("render_" + made.tool.replace_all(`\W`, "_"), [made]).pop() };
    if own != () {
        show(own, #{ lead: if made.is_error { paint("✗ ", "error") } else { paint("✓ ", "ok") } });
        return true;
    }
    let code = if made.tool == "run_shell" { made.text.find_all("(?m)^\\[exit code (\\d+)\\]$").pop() };
    let mark = if made.is_error || code != () { paint("✗ ", "error") } else { paint("✓ ", "ok") };
    let facts = [];
    if made.parent != () { facts.push(made.agent); }
    if code != () { facts.push(`exit ${code}`); }
    if !made.is_error { facts += outcome(made); }
    if made.seconds >= 2 && made.tool != "run_agent" && made.diff == () { facts.push(look::duration(made.seconds)); }
    let after = if facts.is_empty() { "" } else { paint("  " + facts.join(" · "), "dim") };
    let room = if repl.plain { 300 } else { max(repl.columns - width(after) - 2, 20) };
    show([clip(title(made), room), after], #{ lead: mark, fit: "clip" });

    if made.diff != () && !made.is_error {
        let hidden = if with_diff { show_diff(made.diff, made.args.path, if in_full { 100000 } else { 40 }) } else { 0 };
        if hidden > 0 { show_more(repl, made, hidden); }
        return with_diff;
    }
    (made.is_error || in_full || made.tool == "run_shell") && show_output(repl, made, in_full)
}

/// Shows the start of an error, or the end of some output. Says whether there was any.
fn show_output(repl, made, in_full) {
    let text = if made.is_error { made.text.sub_string("ERROR: ".len()) } else { made.text };
    let lines = text.split("\n");
    lines.retain(|line| (in_full || line != "") && line != "[no output]" && !line.starts_with("[exit code ") && !line.starts_with("[hint: "));
    if lines.is_empty() { return false; }
    let most = if in_full { lines.len() } else { 5 };
    let hidden = max(lines.len() - most, 0);
    for line in if made.is_error { lines.extract(0, most) } else { lines.extract(hidden) } {
        let fit = if made.is_error || in_full { "words" } else { "clip" };
        show(paint(line, "dim"), #{ indent: paint("  │ ", "border"), fit: fit });
    }
    if hidden > 0 { show_more(repl, made, hidden); }
    true
}

/// What came of a call, in a word or two.
fn outcome(made) {
    if made.diff != () { return [diff_size(made.diff)]; }
    let lines = made.text.find_all("(?m)^[^\\[\\n]").len();
    switch made.tool {
        "read_file" => [look::counted(lines, "line")],
        "search" if made.args.output in [(), "content"] => [look::counted(made.text.find_all(`(?m)^\d+:`).len(), "result")],
        "list_files" | "search" => [look::counted(lines, "result")],
        "run_agent" => made.text.find_all(": (\\d+ steps?, [^\\n]*)\\]$"),
        "run_shell" | "request_sandbox_access" => [],
        _ => [look::first_line(made.text).shorten(40)],
    }
}

/// Shows a unified diff, numbered and highlighted, with at most `most` lines a file. Gives how many were left out.
fn show_diff(diff, path, most) {
    let files = split_diff(diff);
    if path != () || files.is_empty() { return show_file_diff(diff, path, most); }
    let hidden = 0;
    for file in files {
        show(diff_title(file), #{ indent: "  " });
        hidden += show_file_diff(file, names_in(file)[-1], most);
    }
    hidden
}

/// Each file's part of a diff.
fn split_diff(diff) { diff.replace_all("\x00", "␀").replace_all(`(?m)^(--- .*\n\+\+\+ )`, "\x00$1").split("\x00").extract(1) }

/// A file's name, or both of them, and whether it is new or removed.
fn diff_title(file) {
    let fate = if file.starts_with("--- /dev/null") { "  new" } else if "\n+++ /dev/null\n" in file { "  removed" } else { "" };
    [paint(names_in(file).join(" → "), "bold"), paint(fate, "dim")]
}

/// The lines added and removed, such as `+3 -1`.
fn diff_size(diff) {
    let marks = diff.replace_all(`(?m)^--- .*\n\+\+\+ .*\n(@@|\[|\z)`, "$1").find_all("(?m)^[+-]");
    let added = marks.filter(|mark| mark == "+").len();
    `+${added} -${marks.len() - added}`
}

private fn names_in(file) {
    let names = file.find_all(`(?m)^(?:---|\+\+\+) (.*)`).extract(0, 2).filter(|name| name != "/dev/null");
    names.dedup();
    names
}

private fn show_file_diff(diff, path, most) {
    let lines = diff.split("\n").extract(2).filter(|line| line != "");
    let language = if min(lines.len(), most) <= 400 { `${path}`.split(".").pop() } else { "" };
    let before = 0;
    let after = 0;
    for (line, at) in lines.extract(0, most) {
        let sign = line.sub_string(0, 1);
        if sign == "@" {
            let starts = line.find_all("[-+](\\d+)");
            before = parse_int(starts[0]);
            after = parse_int(starts[1]);
            if at > 0 { show(paint("     ⋮", "border")); }
            continue;
        }
        if sign !in ["+", "-", " "] { show(paint(line, "dim"), #{ indent: "       " }); continue; }
        let number = `${if sign == "-" { before } else { after }}`;
        if sign != "+" { before += 1; }
        if sign != "-" { after += 1; }
        let styles = #{ "+": ["ok", "added"], "-": ["error", "removed"] }[sign] ?? ["dim", ""];
        let gutter = paint([look::padded("", 4 - number.len()), `${number} ${sign} `], styles[0]);
        let lead = ["  ", paint(gutter, styles[1])];
        if line.ends_with("\r") { line.pop(); }
        let code = paint(highlight(line.sub_string(1), language), styles[1]);
        show(code, #{ lead: lead, indent: ["  ", paint("       ", styles[1])], fit: "anywhere" });
    }
    max(lines.len() - most, 0)
}

// Keeps the last hundred shortened results, for /last.
private fn show_more(repl, made, lines) {
    let kept = repl.shortened ?? [];
    let number = (kept.get(-1)?.number ?? 0) + 1;
    repl.shortened = kept.extract(-99) + [made + #{ number: number }];
    show(paint(`${look::counted(lines, "more line")}: Ctrl+O, or /last ${number}`, "dim"), #{ lead: paint("  └ ", "border") });
}
