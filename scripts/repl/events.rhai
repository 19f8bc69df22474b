//! How the events of a run are shown. What is still under way is kept on `repl`, for repl/activity to draw.

import "repl/look" as look;
import "repl/calls" as calls;

fn render(repl, event) {
    let is_main = event.run == repl.main_run;
    switch event.type {
        "text" => if is_main { stream(event.text); repl.in_list = false; },
        "reasoning" => if is_main && !repl.plain { stream(event.text, "reasoning"); repl.in_list = false; },
        "start" => started(repl, event, is_main),
        "tool_call" => repl.calls = (repl.calls ?? []) + [event + #{ began: timestamp() }],
        "tool_output" => change_call(repl, event, |made| #{ output: ((made.output ?? "") + event.text).sub_string(-2000) }),
        // The wait for an approval is not the call's own time.
        "approval" => change_call(repl, event, |made| #{ began: timestamp(), output: "" }),
        "step" => stepped(repl, event, is_main),
        "steer" => if is_main { steered(repl, event.text) },
        "wake" => woken(repl, event),
        "tool_result" => call_ended(repl, event),
        "retry" => look::warn(`${event.reason}; trying again in ${(event.wait_ms + 999) / 1000}s`),
        "notice" if event.level in ["warning", "error"] => warn_once(repl, event.text),
        "notice" if event.level == "info" || repl.flags.verbose => look::note(event.text),
        "result" => if is_main { turn_ended(repl, event) } else { run_ended(repl, event) },
    }
}

/// A server that has failed is reported at the start of every run. Once is enough, and /mcp shows its state.
private fn warn_once(repl, text) {
    if text in (repl.warned ?? []) { return; }
    if "MCP server" in text { repl.warned = (repl.warned ?? []) + [text]; }
    look::warn(text);
}

private fn started(repl, event, is_main) {
    if is_main {
        repl.main_model = event.model;
        repl.in_list = false;
    } else {
        repl.runs = (repl.runs ?? []) + [event + #{ began: timestamp(), steps: [] }];
    }
}

private fn change_call(repl, event, change) {
    let waiting = repl.calls ?? [];
    let at = waiting.index_of(|it| it.id == event.id && it.run == event.run);
    if at >= 0 { repl.calls[at] = waiting[at] + change.call(waiting[at]); }
}

private fn stepped(repl, event, is_main) {
    let tokens = event.usage.input_tokens + event.usage.output_tokens;
    repl.cost = (repl.cost ?? 0.0) + (event.cost ?? 0.0);
    repl.tokens = (repl.tokens ?? 0) + tokens;
    if is_main && tokens > 0 { repl.context_tokens = tokens; }
}

private fn steered(repl, text) {
    repl.steering = (repl.steering ?? []).extract(1);
    show("");
    show([paint(text, "typed"), paint("  joined this turn", "dim")], #{ lead: paint("❯ ", "bold accent") });
    repl.in_list = false;
}

private fn woken(repl, event) {
    show("");
    show([paint(`${event.source}  `, "second"), look::first_line(event.text)], #{ lead: paint("↳ ", "bold second"), fit: "clip" });
    repl.last_result = #{ tool: event.source, args: #{}, text: event.text, is_error: false, seconds: 0 };
    repl.in_list = false;
}

private fn call_ended(repl, event) {
    let waiting = repl.calls ?? [];
    let at = waiting.index_of(|it| it.id == event.id && it.run == event.run);
    let made = if at < 0 { #{ args: #{}, began: timestamp() } } else { waiting.remove(at) };
    repl.calls = waiting;
    let made = made + event + #{ seconds: made.began.elapsed };
    let run = run_index(repl, event);
    if run >= 0 {
        repl.runs[run].steps += [calls::title(made)];
        // A subagent's reading stays in /runs. What it changes is shown.
        if event.diff == () { return; }
    } else if event.agent == "script" || (event["call"] == "background" && event.diff == ()) {
        return;
    }
    if repl.in_list != true { show(""); }
    repl.last_result = made;
    let was_previewed = repl.previewed == event.id;
    repl.in_list = !calls::show_ended(repl, made, !was_previewed, repl.flags.verbose);
}

private fn run_ended(repl, event) {
    let at = run_index(repl, event);
    if at < 0 { return; }
    let run = repl.runs[at];
    repl.runs[at] = run + #{ result: event, seconds: run.began.elapsed };
}

private fn turn_ended(repl, event) {
    repl.steering = [];
    for line in event.unsent ?? [] { queue(line); }
    if event.status == "ok" { return; }
    if event.status == "failed" { repl.had_failure = true; }
    show("");
    switch event.status {
        "interrupted" => look::warn("Interrupted. The conversation is kept."),
        "blocked" => look::warn("A call needed an approval that nobody was there to give."),
        "limit" => look::warn(`Stopped: ${event.error}`),
        _ => run_hook("on_error", event.error),
    }
}

private fn run_index(repl, event) {
    let runs = repl.runs ?? [];
    runs.index_of(|it| it.run == event.run)
}
