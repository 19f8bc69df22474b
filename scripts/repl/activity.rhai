//! The live lines at the bottom of the screen: calls and subagents under way, and what is being typed ahead.

import "repl/look" as look;
import "repl/calls" as calls;

fn lines(repl) {
    if repl.clock == () { repl.clock = timestamp(); }
    let frame = (repl.clock.elapsed * 12.5).to_int() % 10;
    let spinner = paint(["⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏".sub_string(frame, 1), " "], "accent");
    let waiting = repl.calls ?? [];
    let lines = [];
    for made in waiting {
        if made.parent == () && made["call"] == () && made.tool != "run_agent" { lines += [[spinner, calls::title(made)]] + last_lines(made); }
    }
    for run in repl.runs ?? [] {
        if run.result != () || run.parent !in [(), repl.main_run] { continue; }
        let now = waiting.find(|it| it.run == run.run);
        let doing = if now != () { calls::title(now) } else { run.steps.get(-1) ?? "thinking" };
        lines.push([spinner, paint(run.agent, "bold"), " ", look::first_line(run.task)]);
        let progress = `${look::counted(run.steps.len(), "call")} · ${look::duration(run.began.elapsed)} · `;
        lines.push([paint("  └ ", "border"), paint([progress, doing], "dim")]);
    }
    let is_idle = lines.is_empty();
    if !is_idle && repl.in_list != true { lines.insert(0, ""); }

    let facts = [paint("esc to stop", "dim"), look::mode(repl)];
    facts += look::usage(repl, repl.main_model);
    if repl.began != () { facts.insert(0, paint(look::duration(repl.began.elapsed), "dim")); }
    lines += ["", [if is_idle { spinner } else { "  " }, look::dotted(facts)]];
    for line in status_lines() { lines.push(["  ", line]); }
    for line in repl.steering ?? [] { lines.push(paint(`❯ ${look::first_line(line)}  (joins the next step)`, "dim")); }
    for line in repl.queued { lines.push(paint(`❯ ${look::first_line(line)}  (next)`, "dim")); }
    let draft = repl.draft;
    if draft != "" {
        let last = draft.split("\n").pop();
        let end = last.sub_string(max(last.len() - repl.columns + 4, 0));
        lines.push([paint("❯ ", "accent"), end, paint(" ", "reverse")]);
        if repl.began != () { lines.push(paint("  enter to steer this turn · tab to queue it for after", "dim")); }
    }
    lines
}

/// The end of what a running command has printed, without its escape codes and with redrawn lines as they now stand.
fn last_lines(made) {
    let printed = (made.output ?? "").replace_all(`\x1b\[[0-?]*[ -/]*[@-~]`, "").replace_all(`(?m)^.*\r([^\r\n])|\r`, "$1");
    printed.find_all(`.*\S.*`).extract(-5).map(|line| [paint("  │ ", "border"), paint(line, "dim")])
}
