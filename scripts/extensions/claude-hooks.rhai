//! Runs Claude Code's command hooks, which are in `config().hooks`.
//! @when hooks

import "std/claude" as claude;
import "std/permissions" as permissions;
import "std/rules" as rules;

fn on_start(run) {
    if run.subagent { return; }
    let context = [];
    if run.first || run.resumed {
        let source = if run.first { "startup" } else { "resume" };
        let said = fire("SessionStart", source, run, #{ source: source, model: run.model });
        for reason in said.blocks { log(reason); }
        context += said.context;
    }
    let said = fire("UserPromptSubmit", (), run, #{ prompt: run.task });
    if !said.blocks.is_empty() { return deny(said.blocks.join("\n")); }
    for text in context + said.context { run.task += "\n\n[From a hook] " + text; }
}

fn on_step(step) {
    let reason = run_state.get("stop");
    if reason != () { stop(reason) }
}

fn on_call(request) {
    // Each of its files comes by itself.
    if request.tool == "apply_patch" { return; }
    let decisions = [];
    for made in claude::calls_of(request) {
        let said = fire("PreToolUse", made.tool_name, request, made);
        if !said.blocks.is_empty() { return deny("a hook says: " + said.blocks.join("\n")); }
        if said.input != () { request.args = claude::args_from(request, said.input, decisions.len()); }
        if !said.context.is_empty() { run_state.update("context", |all| (all ?? []) + said.context); }
        decisions.push(said.decision);
    }
    if "ask" in decisions { return confirm(); }
    run_state.remove(key_of(request));
    if decisions.all(|it| it == "allow") { run_state.set(key_of(request), true); }
}

fn on_confirm(request) {
    let must_ask = rules::restricting(request, permissions().rules?.ask ?? []) != ()
        || (request.path != () && permissions::writes_protected(request));
    if !must_ask && run_state.get(key_of(request)) == true { return allow(); }
    if request.interactive {
        let message = `Your permission is needed to use ${claude::calls_of(request)[0].tool_name}`;
        fire("Notification", "permission_prompt", request, #{ message: message, notification_type: "permission_prompt" });
    }
    return;
}

fn on_result(request, output) {
    let notes = run_state.get("context") ?? [];
    run_state.remove("context");
    if !request.is_error {
        let made = claude::calls_of(request)[0];
        made.tool_response = claude::response_of(made, output);
        let said = fire("PostToolUse", made.tool_name, request, made);
        notes += said.blocks + said.context;
        output = said.output ?? output;
    }
    for note in notes { output += "\n\n[From a hook] " + note; }
    output
}

fn on_stop(run) {
    let facts = #{ stop_hook_active: run.rounds > 0, last_assistant_message: run.text };
    let said = if run.subagent { fire("SubagentStop", run.agent, run, facts) } else { fire("Stop", (), run, facts) };
    let reasons = said.blocks + said.context;
    if !reasons.is_empty() && run_state.get("stop") == () { "[From a hook] " + reasons.join("\n") }
}

fn on_compact(older) {
    let trigger = if older.reason == "asked" { "manual" } else { "auto" };
    let said = fire("PreCompact", trigger, older, #{ trigger: trigger, custom_instructions: "" });
    if !said.blocks.is_empty() { deny(said.blocks.join("\n")) }
}

fn on_close(conversation) {
    fire("SessionEnd", "other", conversation, #{ reason: "other" });
}

private fn key_of(request) { "allowed " + to_json([request.tool, request.args]) }

// Runs each hook of the event whose matcher fits `name`, and gathers what they say.
private fn fire(event, name, about, facts) {
    let said = #{ blocks: [], context: [] };
    let settings = config();
    let done = [];
    for hook in settings.hooks ?? [] {
        if hook.event != event || (name != () && name.find_all(`(${hook.matcher})`).is_empty()) { continue; }
        if hook.only_if != () && ("tool_name" !in facts || rules::restricting(about, hook.only_if) == ()) { continue; }
        let identity = to_json([hook.command, hook.args, hook.env]);
        if identity in done { continue; }
        done.push(identity);
        let seconds = hook.timeout ?? if event == "UserPromptSubmit" { 30.0 } else { 600.0 };
        // Past its own limit a hook only warns, but past ours it would deny.
        seconds = min(seconds, settings.limits.hook_seconds * 0.9);
        let ran = claude::run_hook(hook, claude::input_for(event, about) + facts, seconds);
        if ran != () && !hook.is_async { said = take_in(said, event, hook, ran); }
    }
    said
}

private fn take_in(said, event, hook, ran) {
    let text = ran.stdout.trim();
    let answer = #{};
    if text.starts_with("{") {
        try { answer = parse_json(text); text = ""; } catch { log(`the ${event} hook ${hook.command} printed bad JSON`); }
    }
    let own = answer.hookSpecificOutput ?? #{};
    let decision = own.permissionDecision ?? switch answer.decision { "block" => "deny", "approve" => "allow", _ => () };
    let reason = own.permissionDecisionReason ?? answer.reason ?? ran.stderr.trim();
    if answer["continue"] == false {
        reason = answer.stopReason ?? "a hook ended the run";
        run_state.set("stop", reason);
        decision = "deny";
    }
    if ran.code == 2 || decision == "deny" {
        said.blocks.push(if reason == "" { `the hook ${hook.command} objects` } else { `${reason}`.shorten(10000) });
    } else if ran.code != 0 && answer.is_empty() {
        log(`the ${event} hook ${hook.command} failed with the code ${ran.code}: ${ran.stderr.trim().shorten(200)}`);
    } else if decision != () && said.decision != "ask" {
        said.decision = if decision == "allow" { decision } else { "ask" };
    }
    if answer.systemMessage != () { log(`${answer.systemMessage}`); }
    let context = own.additionalContext ?? if ran.code == 0 && event in ["SessionStart", "UserPromptSubmit"] { text } else { "" };
    if context != "" { said.context.push(`${context}`.shorten(10000)); }
    said.input = own.updatedInput ?? said.input;
    let output = own.updatedToolOutput ?? own.updatedMCPToolOutput;
    if output != () { said.output = if type_of(output) == "string" { output } else { to_json(output) }; }
    said
}
