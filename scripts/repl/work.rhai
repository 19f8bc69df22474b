//! The commands that look into work: subagents' runs, background processes and the last result.

import "repl/look" as look;
import "repl/calls" as calls;

fn runs(repl, number) {
    let runs = repl.runs ?? [];
    if runs.is_empty() { return look::note("No subagent has run since this conversation was opened."); }
    if number == "" {
        let rows = [];
        for (run, at) in runs {
            rows.push([`${at + 1} ${run.agent}`, [summary(run), "  ", look::first_line(run.task)]]);
        }
        return look::table(rows);
    }
    let run = runs.find(|run, at| `${at + 1}` == number);
    if run == () { throw `there is no run ${number}; /runs lists them`; }
    show([paint(run.agent, "bold"), "  ", summary(run)]);
    look::note(run.task);
    for step in run.steps { show(step, #{ lead: paint("  · ", "dim"), fit: "clip" }); }
    if run.result != () { stream(run.result.error ?? run.result.text); }
}

fn processes(rest) {
    let words = look::words(rest);
    if words == ["stop"] { throw "write /ps stop ID"; }
    if !words.is_empty() && words[-1].find_all(`^p?\d+$`).is_empty() {
        let id = words.extract(if words[0] == "stop" { 1 } else { 0 }).join(" ");
        if words[0] == "stop" && !stop_background(id) { throw `nothing called ${id} is running; /ps lists what is`; }
        for it in background() { if it.id == id && it.text != () { print(it.text); } }
    } else if !words.is_empty() {
        let action = tool(if words[0] == "stop" { "stop_process" } else { "check_process" });
        let report = action.run(#{ process_id: words[-1] });
        if report.output != "" { print(report.output); }
    }
    let rows = [];
    for process in listing("processes") {
        let state = if process.running { paint("running", "ok") } else { paint(`exited ${process.code}`, "dim") };
        rows.push([process.id, [state, "  ", look::first_line(process.command)]]);
    }
    for it in background() {
        let state = if it.kind == "message" { [paint("waits", "warning"), "  ", look::first_line(it.text)] }
            else { [paint("running", "ok"), `  a script's ${it.kind}, for ${look::duration(it.seconds)}`] };
        rows.push([it.id, state]);
    }
    if rows.is_empty() { look::note("There are no background processes.") } else { look::table(rows) }
}

fn last_result(repl, number) {
    let made = if number == "" { repl.last_result } else { (repl.shortened ?? []).find(|it| `${it.number}` == number) };
    if made == () { return look::note(if number == "" { "No tool has been called yet." } else { `No result has the number ${number}.` }); }
    repl.opened = (repl.opened ?? []) + [made.number];
    calls::show_ended(repl, made, true, true);
    show("");
}

/// Opens the pastes in the draft, or else the newest result that was shortened and has not been opened.
fn open_next(repl) {
    let whole = run_hook("on_submit", repl.draft);
    if whole != repl.draft { repl.draft = whole; return; }
    let closed = (repl.shortened ?? []).filter(|it| it.number !in (repl.opened ?? []) && it.run == repl.main_run);
    last_result(repl, `${closed.pop()?.number}`);
}

private fn summary(run) {
    let result = run.result;
    if result == () { return paint("running", "warning"); }
    let tokens = look::amount(result.usage.input_tokens + result.usage.output_tokens);
    let facts = ` · ${look::counted(run.steps.len(), "call")} · ${tokens} tokens · ${look::duration(run.seconds)}`;
    [paint(result.status, if result.status == "ok" { "ok" } else { "error" }), paint(facts, "dim")]
}
