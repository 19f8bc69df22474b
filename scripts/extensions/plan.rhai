//! The mode `plan`: the agent looks into a task, changes nothing, and ends in a plan.

/// Nothing changes, and the turn ends in a plan
fn mode_plan(request) {
    import "std/shell" as shell;
    let effects = request.effects;
    let may_only_read = effects.confinable == "read-only" && !request.blocked;
    if may_only_read && shell::why_writes(effects.command ?? "") == () { return confine(); }
    // What a subagent or a script calls is judged in its turn.
    if request.tag == "observation" || effects.delegates { return; }
    deny("this is plan mode, in which nothing may change. Put that step in your plan")
}

fn on_start(run) {
    if run.subagent { return; }
    if run.mode == "plan" {
        run.task += "\n\n[Plan mode: read and search as much as you need, but change nothing. End with a short numbered \
                     plan: the files to change, how, and how you will check it. Ask first if the goal is unclear.]";
        conversation_state.set("planning", true);
    } else if conversation_state.get("planning") != () {
        run.task += "\n\n[Plan mode is over. You may make changes.]";
        conversation_state.remove("planning");
    }
}

/// Plan before changing anything: /plan [TASK]
fn cmd_plan(repl, task) {
    import "repl/input" as input;
    repl.mode = "plan";
    if task == "" { "The mode is plan: nothing changes until you agree to a plan." } else { input::message(repl, task); }
}

fn on_stop(run) {
    if run.mode != "plan" || run.subagent || is_a_question(run.text) { return; }
    let modes = #{ "Yes, and let it edit without asking": "auto-edit", "Yes, and ask before each change": "normal" };
    let options = ["No, go on planning"] + modes.keys();
    if sandbox_problem() == () && modes().some(|it| it.name == "sandbox") {
        modes["Yes, in the sandbox"] = "sandbox";
        options.push("Yes, in the sandbox");
    }
    let plan = run.text;
    let choice = ask("Carry out this plan?", options + ["Edit it first"]);
    while choice == "Edit it first" {
        let field = #{ name: "plan", kind: "text", label: "The plan", "default": trim(plan) + "\n" };
        plan = ask(#{ title: "Edit the plan", fields: [field] }).values?.plan ?? plan;
        choice = ask("Carry out the edited plan?", options + ["Edit it first"]);
    }
    if choice == () || choice !in modes { return; }
    run.mode = modes[choice];
    conversation_state.remove("planning");
    if trim(plan) == trim(run.text) { return "Plan mode is over. Carry out the plan."; }
    "Plan mode is over. The user has edited the plan. Carry out this version:\n\n" + plan
}

// A plan may end in "Shall I go ahead?", so only one with no steps counts, or one whose steps are questions.
private fn is_a_question(text) {
    let steps = text.find_all(`(?m)^\W*\d+[.)] .*`);
    "?" in text && steps.all(|it| "?" in it)
}
