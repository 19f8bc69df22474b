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

fn on_stop(run) {
    if run.mode != "plan" || run.subagent { return; }
    let modes = #{ "Yes, and let it edit without asking": "auto-edit", "Yes, and ask before each change": "normal" };
    let choice = ask("Carry out this plan?", ["No, go on planning"] + modes.keys());
    if choice == () || choice !in modes { return; }
    run.mode = modes[choice];
    conversation_state.remove("planning");
    "Plan mode is over. Carry out the plan."
}
