//! /goal COMMAND keeps the agent at work until that command passes.
//! @when script.goal
//!
//! It needs nothing more. /goal stop drops the goal. It gives up after 20 turns, unless config.toml says otherwise:
//!
//!     [script.goal]
//!     max_turns = 20

import "std/text" as text;

/// Go on until a command passes: /goal COMMAND, or /goal stop
fn cmd_goal(repl, command) {
    let goal = conversation_state.get("goal");
    if command == "" { return if goal == () { "Write /goal and a command, such as /goal make test." } else { describe(goal) }; }
    stop_background("goal");
    conversation_state.remove("goal");
    if command == "stop" { return if goal == () { "There is no goal." } else { "The goal is dropped." }; }

    conversation_state.set("goal", #{ command: command, turns: 1 });
    import "repl/turn" as turn;
    turn::take(repl, "Work until this command passes, without weakening what it checks:\n" + text::fence(command), #{});
}

fn on_stop(run) {
    let goal = conversation_state.get("goal");
    if goal == () || run.subagent || run.mode == "plan" { return; }
    let check = ();
    try {
        check = exec(["bash", "-c", "exec 2>&1\n" + goal.command], #{ cwd: run.cwd, timeout_seconds: config().limits.max_shell_seconds });
    } catch (error) {
        check = #{ code: "none", stdout: error };
    }
    if check.code == 0 { return finish("info", `The goal is met: ${goal.command} passes.`); }
    if goal.turns >= max_turns() { return finish("warning", `The goal is not met after ${goal.turns} turns (max_turns under [script.goal]).`); }

    conversation_state.set("goal", goal + #{ turns: goal.turns + 1 });
    let failure = `The user's goal is not met yet. Keep working: ${goal.command} has the exit code ${check.code}.`;
    wake(failure + "\n" + text::fence(text::tail(check.stdout, 80)), #{ max_turns: max_turns() });
}

fn status_line(repl) {
    let goal = if repl.chat != () { conversation_state.get("goal") };
    if goal != () { paint(describe(goal), "second") }
}

private fn max_turns() { config().script.goal.max_turns ?? 20 }

private fn describe(goal) { `goal: ${goal.command}, turn ${goal.turns} of ${max_turns()}` }

private fn finish(level, news) {
    conversation_state.remove("goal");
    log(level, news);
}
