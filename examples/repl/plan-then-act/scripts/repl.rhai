//! A plan mode. While it is on, the agent can only read, and you decide when its plan is carried out.

import "builtin/repl" as base;
import "repl/dialog" as dialog;
import "repl/turn" as turn;

/// Plan before acting, or stop doing so
fn cmd_plan(repl, rest) { repl.planning = repl.planning != true; }

fn prompt(repl) { [if repl.planning == true { paint("plan ", "second") }, base::prompt(repl)] }

fn on_line(repl, line) {
    if repl.planning != true || line.sub_string(0, 1) in ["", "/", "!", "="] { return base::on_line(repl, line); }

    // The engine enforces `read-only`, so planning cannot change anything, whatever the model tries.
    let task = line + "\n\nChange nothing yet. Investigate, then answer with a short numbered plan.";
    if turn::take(repl, task, #{ tools: "read-only" })?.status != "ok" { return; }

    dialog::heading("Carry out this plan?", ());
    if dialog::yes_or_no(repl, false) == true {
        repl.planning = false;
        turn::take(repl, "Carry out the plan.", #{});
    }
}
