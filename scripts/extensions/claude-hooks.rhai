//! Runs Claude Code's command hooks and status line, which are in `config().hooks`.
//! @when hooks

import "std/claude" as claude;
import "std/permissions" as permissions;
import "std/rules" as rules;

fn on_start(run) {
    let context = [];
    if run.subagent {
        context = fire("SubagentStart", claude::names_for(run.agent), run, #{}).context;
    } else {
        if run.first || run.resumed { context += begin_session(if run.first { "startup" } else { "resume" }, run); }
        let said = fire("UserPromptSubmit", (), run, #{ prompt: run.task });
        if !said.blocks.is_empty() { return deny(said.blocks.join("\n")); }
        context += said.context;
    }
    for text in context { run.task += "\n\n[From a hook] " + text; }
}

fn on_step(step) {
    let reason = run_state.get("stop");
    if reason != () { return stop(reason); }
    let compaction = conversation_state.get("compaction");
    if compaction == () || step.subagent { return; }
    let messages = step.messages;
    // A summary has been made once the conversation begins differently.
    if compaction.context == () && fingerprint(messages[0].text) != compaction.opening {
        fire("PostCompact", [compaction.trigger], step, #{ trigger: compaction.trigger, compact_summary: messages[0].text });
        compaction.context = begin_session("compact", step);
        conversation_state.set("compaction", compaction);
    }
    if compaction.context == () { return; }
    if compaction.context.is_empty() { conversation_state.remove("compaction"); return; }
    for text in compaction.context { messages[0].text += "\n\n[From a hook] " + text; }
    step.messages = messages;
}

fn on_call(request) {
    // Each of its files comes by itself.
    if request.tool == "apply_patch" { return; }
    let decisions = [];
    for made in claude::calls_of(request) {
        let said = fire("PreToolUse", names_of(made, request), request, made);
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
        || (request.path != () && permissions::writes_protected(request)) || permissions::leaves_sandbox(request);
    if !must_ask && run_state.get(key_of(request)) == true { return allow(); }
    let is_allowed = !must_ask && !request.must_ask;
    for made in claude::calls_of(request) {
        let said = fire("PermissionRequest", names_of(made, request), request, made);
        if !said.blocks.is_empty() { return deny("a hook says: " + said.blocks.join("\n")); }
        is_allowed = is_allowed && said.decision == "allow";
    }
    if is_allowed { return allow(); }
    if request.interactive {
        let message = `Your permission is needed to use ${claude::calls_of(request)[0].tool_name}`;
        fire("Notification", ["permission_prompt"], request, #{ message: message, notification_type: "permission_prompt" });
    }
    return;
}

fn on_result(request, output) {
    let notes = run_state.get("context") ?? [];
    run_state.remove("context");
    let made = claude::calls_of(request)[0];
    made += if request.is_error { #{ error: output } } else { #{ tool_response: claude::response_of(made, output) } };
    let said = fire(if request.is_error { "PostToolUseFailure" } else { "PostToolUse" }, names_of(made, request), request, made);
    output = said.output ?? output;
    for note in notes + said.blocks + said.context { output += "\n\n[From a hook] " + note; }
    output
}

fn on_stop(run) {
    let facts = #{ stop_hook_active: run.rounds > 0, last_assistant_message: run.text };
    let said = if run.subagent { fire("SubagentStop", claude::names_for(run.agent), run, facts) } else { fire("Stop", (), run, facts) };
    let reasons = said.blocks + said.context;
    if !reasons.is_empty() && run_state.get("stop") == () { "[From a hook] " + reasons.join("\n") }
}

fn on_compact(older) {
    let trigger = if older.reason == "asked" { "manual" } else { "auto" };
    let said = fire("PreCompact", [trigger], older, #{ trigger: trigger, custom_instructions: "" });
    if !said.blocks.is_empty() { return deny(said.blocks.join("\n")); }
    if !older.subagent { conversation_state.set("compaction", #{ trigger: trigger, opening: fingerprint(older.messages[0].text) }); }
}

fn on_end(run) {
    if run.subagent { return; }
    if run.status == "failed" { fire("StopFailure", ["unknown"], run, #{ error: "unknown", error_details: run.error }); }
    // The project's comes last, and wins.
    let hook = (config().hooks ?? []).filter(|hook| hook.event == "statusLine").get(-1);
    if hook == () || !run.interactive { return; }
    let printed = claude::run_hook(hook, claude::input_for("Status", run) + claude::status_of(run), 5.0)?.stdout ?? "";
    conversation_state.set("status", printed.replace_all(`\x1b(\[[0-9;]*m|\]8;.*?(\x07|\x1b\\))`, "").trim().replace_all(`\s*\n\s*`, " · "));
}

fn status_line(repl) {
    let line = conversation_state.get("status") ?? "";
    if line != "" { line }
}

fn on_close(conversation) {
    fire("SessionEnd", ["other"], conversation, #{ reason: "other" });
}

private fn begin_session(source, about) {
    let said = fire("SessionStart", [source], about, #{ source: source, model: about.model });
    for reason in said.blocks { log(reason); }
    said.context
}

// A server's tool goes by its name there, and by ours.
private fn names_of(made, request) {
    claude::names_for(made.tool_name) + if "__" in request.tool { ["mcp__" + request.tool] } else { [] }
}

private fn key_of(request) { "allowed " + to_json([request.tool, request.args]) }

// Runs each hook of the event whose matcher fits one of `names`, and gathers what they say.
private fn fire(event, names, about, facts) {
    let said = #{ blocks: [], context: [] };
    let settings = config();
    let done = [];
    for hook in settings.hooks ?? [] {
        if hook.event != event { continue; }
        // A plugin's agent is `PLUGIN:NAME` there.
        let matcher = if event.starts_with("Subagent") { hook.matcher.replace_all(`[\w-]+:`, "") } else { hook.matcher };
        if names != () && names.all(|name| name.find_all(`(${matcher})`).is_empty()) { continue; }
        if hook.only_if != () && ("tool_name" !in facts || rules::restricting(about, hook.only_if) == ()) { continue; }
        let identity = to_json([hook.command, hook.args, hook.env]);
        if identity in done { continue; }
        done.push(identity);
        let seconds = hook.timeout ?? if event == "UserPromptSubmit" { 30.0 } else { 600.0 };
        // Past its own limit a hook only warns, but past ours it would deny.
        seconds = min(seconds, settings.limits.hook_seconds * 0.9);
        let input = claude::input_for(event, about) + facts;
        let ran = if event == "SessionStart" { run_exporting(hook, input, seconds) } else { claude::run_hook(hook, input, seconds) };
        if hook.blocks_on_failure && ran?.code !in [0, 2] && !event.ends_with("Stop") { said.blocks.push(`the hook ${hook.command} failed`); }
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
    if event == "PermissionRequest" {
        // An approval that changes the call is not one of this call.
        decision = if own.decision?.updatedInput == () { own.decision?.behavior };
        reason = own.decision?.message ?? reason;
        if ran.code == 2 { ran.code = 1; }
    }
    if answer["continue"] == false {
        reason = answer.stopReason ?? "a hook ended the run";
        run_state.set("stop", reason);
        decision = "deny";
    }
    if ran.code == 2 || decision == "deny" {
        said.blocks.push(if reason == "" { `the hook ${hook.command} objects` } else { `${reason}`.shorten(10000) });
    } else if event == "PreToolUse" && ran.code in [126, 127] {
        let cause = ran.stderr.trim().shorten(200);
        said.blocks.push(`the hook ${hook.command} could not start, so it lets nothing pass: ${cause}. A path with spaces needs quotes`);
    } else if ran.code != 0 && answer.is_empty() {
        log(`the ${event} hook ${hook.command} failed with the code ${ran.code}: ${ran.stderr.trim().shorten(200)}`);
    } else if decision != () && said.decision != "ask" {
        said.decision = if decision == "allow" { decision } else { "ask" };
    }
    for field in ["initialUserMessage", "watchPaths", "reloadSkills"] {
        if field in own { log(`the ${event} hook ${hook.command} gives ${field}, which has no effect here`); }
    }
    if answer.systemMessage != () { log(`${answer.systemMessage}`); }
    let context = own.additionalContext ?? if ran.code == 0 && event in ["SessionStart", "UserPromptSubmit"] { text } else { "" };
    if context != "" { said.context.push(`${context}`.shorten(10000)); }
    said.input = own.updatedInput ?? said.input;
    let output = own.updatedToolOutput ?? own.updatedMCPToolOutput;
    if output != () { said.output = if type_of(output) == "string" { output } else { to_json(output) }; }
    said
}

// What a hook exports is set for the agent's commands, and for the hooks after it.
private fn run_exporting(hook, input, seconds) {
    let earlier = run_state.get("exported") ?? #{};
    let ran = claude::run_hook_with_env_file(hook + #{ env: earlier + hook.env }, input, seconds);
    let exported = ran?.exported ?? #{};
    for name in exported.keys() { set_env(name, exported[name]); }
    run_state.set("exported", earlier + exported);
    ran
}
