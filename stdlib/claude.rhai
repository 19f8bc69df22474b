//! Puts calls and runs in the words that Claude Code's hooks expect.

/// A call as Claude Code would make it. An edit of several places is one call for each.
/// @param request: Request The call.
/// @returns [map] Each has `tool_name` and `tool_input`.
fn calls_of(request) {
    let known = tools()[request.tool];
    let name = known?.name ?? if "__" in request.tool { "mcp__" + (request.effects?.alias ?? request.tool) } else { request.tool };
    if request.tool == "request_sandbox_access" && (request.args.command ?? "") != "" { name = "Bash"; }
    let calls = [];
    let edits = if request.tool == "edit_file" { request.args.edits };
    for edit in if edits == () || edits.is_empty() { [#{}] } else { edits } {
        let input = request.args + edit;
        if edits != () { input.remove("edits"); }
        for pair in known?.fields ?? [] {
            if pair[0] in input { input[pair[1]] = input.remove(pair[0]); }
        }
        if known != () && input.file_path != () { input.file_path = absolute(request, input.file_path); }
        if name == "Bash" && input.timeout != () { input.timeout *= 1000; }
        if request.tool == "start_process" { input.run_in_background = true; }
        calls.push(#{ tool_name: name, tool_input: input });
    }
    calls
}

/// Every name that a hook's matcher may use for a call or an agent.
/// @param name: string A `tool_name`, or an agent's name.
/// @returns [string]
fn names_for(name) {
    let others = #{ Agent: ["Task"], Edit: ["MultiEdit"], Glob: ["LS"], explore: ["Explore"], general: ["general-purpose"] };
    [name] + (others[name] ?? [])
}

/// The arguments of a call, once a hook has given one of its `calls_of` another input.
/// @param request: Request The call.
/// @param input: map The new `tool_input`.
/// @param index: int Which of them.
/// @returns map The new arguments.
fn args_from(request, input, index) {
    let known = tools()[request.tool];
    if known == () { return input; }
    for pair in known.fields {
        if pair[1] in input { input[pair[0]] = input.remove(pair[1]); }
    }
    if known.name == "Bash" && input.timeout_seconds != () { input.timeout_seconds /= 1000.0; }
    for theirs in ["description", "run_in_background", "prompt", "output_mode", "model"] { input.remove(theirs); }
    let args = request.args;
    if request.tool != "edit_file" || args.edits == () { return input; }
    args.path = input.remove("path") ?? args.path;
    args.edits[index] = input;
    args
}

/// A result as the `tool_response` of a hook.
/// @param made: map One of `calls_of`.
/// @param output: string The result.
fn response_of(made, output) {
    switch made.tool_name {
        "Bash" => #{ stdout: output, stderr: "", interrupted: false },
        "Edit" | "Write" => #{ filePath: made.tool_input.file_path, success: true },
        _ => output,
    }
}

/// The fields that every hook gets.
/// @param event: string Such as `PreToolUse`.
/// @param about: any The argument of one of our hooks.
/// @returns map Its input.
fn input_for(event, about) {
    let modes = #{ "auto-edit": "acceptEdits", "accept-all": "bypassPermissions", plan: "plan" };
    let input = #{
        hook_event_name: event, session_id: about.conversation, transcript_path: "/dev/null",
        cwd: about.cwd, permission_mode: modes[about.mode] ?? "default",
    };
    if about.subagent { input += #{ agent_id: about.agent, agent_type: about.agent }; }
    input
}

/// Runs one of `config().hooks`.
/// @param hook: map The hook.
/// @param input: map What it reads on stdin.
/// @param seconds: float How long it may take.
/// @returns map As from `exec`, or `()` after a warning if it did not start or end.
fn run_hook(hook, input, seconds) {
    let env = variables_of(hook);
    let argv = hook.argv ?? argv_of(hook);
    try {
        if env.CLAUDE_PLUGIN_DATA != () && !exists(env.CLAUDE_PLUGIN_DATA) { exec(["mkdir", "-p", env.CLAUDE_PLUGIN_DATA], #{ confine: false }); }
        let options = #{ stdin: to_json(input) + "\n", env: env, timeout_seconds: seconds };
        if permissions().unconfined_hooks.some(|pattern| hook.command.matches_pattern(pattern)) { options.confine = false; }
        return exec(argv, options);
    } catch (error) {
        if "`confine: false`" in `${error}` { return refused(hook, `${error}`.split("; if it runs")[0].split(". To run")[0]); }
        log(`the ${hook.event} hook ${hook.command} was passed over: ${error}`);
    }
    return;
}

// A guard that could not do its work must not let things pass. Any other hook is only reported.
private fn refused(hook, why) {
    let text = `the ${hook.event} hook was held back: ${why}. To free it, add ${to_json(hook.command)} to unconfined_hooks under [permissions]`;
    if hook.event in ["PreToolUse", "UserPromptSubmit"] && !hook.is_async { return #{ code: 2, stdout: "", stderr: text }; }
    log("warning", text);
    return;
}

/// As `run_hook`, with a `$CLAUDE_ENV_FILE` in which the hook can export variables.
/// @param hook: map The hook.
/// @param input: map What it reads on stdin.
/// @param seconds: float How long it may take.
/// @returns map As from `run_hook`, with what it `exported`.
fn run_hook_with_env_file(hook, input, seconds) {
    // One shell does it all, so that the file needs no place outside a sandbox. It lists the variables before and after.
    const WRAPPER = `
export CLAUDE_ENV_FILE=$(mktemp)
list() { printf '\n<<variables>>'; for name in $(compgen -e); do printf '<<variable>>%s=%s' "$name" "$(printenv "$name")"; done; }
("$@"); code=$?
if [ -s "$CLAUDE_ENV_FILE" ]; then (list; . "$CLAUDE_ENV_FILE" >/dev/null 2>&1; list) >&2; fi
rm -f "$CLAUDE_ENV_FILE"; exit $code`;
    let ran = run_hook(hook + #{ argv: ["bash", "-c", WRAPPER, "hook"] + argv_of(hook) }, input, seconds);
    let parts = ran?.stderr?.split("\n<<variables>>") ?? [];
    if parts.len() != 3 { return ran; }
    let before = parts[1].split("<<variable>>");
    let exported = #{};
    for pair in parts[2].split("<<variable>>").filter(|pair| pair !in before).map(|pair| pair.split("=", 2)) {
        exported[pair[0]] = pair[1];
    }
    ran + #{ stderr: parts[0], exported: exported }
}

/// What a status line's command gets besides `input_for`.
/// @param run: map The argument of `on_end`.
/// @returns map Its input.
fn status_of(run) {
    let id = (run.model ?? "").split(":", 2)[-1];
    #{
        model: #{ id: id, display_name: id },
        workspace: #{ current_dir: run.cwd, project_dir: run.root },
        cost: #{ total_cost_usd: run.cost ?? 0.0, total_duration_ms: (run.seconds * 1000.0).to_int() },
        context_window: #{ total_input_tokens: run.usage.input_tokens, total_output_tokens: run.usage.output_tokens },
    }
}

private fn variables_of(hook) { hook.env + #{ CLAUDE_PROJECT_DIR: project_root() } }

private fn argv_of(hook) {
    if hook.args == () { return ["bash", "-c", hook.command]; }
    let words = [hook.command] + hook.args;
    let env = variables_of(hook);
    for name in env.keys() { words = words.map(|word| word.split("${" + name + "}").join(env[name])); }
    words
}

// Each tool's name there, and those of its fields that differ.
private fn tools() {
    let file = [["path", "file_path"]];
    #{
        run_shell: #{ name: "Bash", fields: [["timeout_seconds", "timeout"]] },
        start_process: #{ name: "Bash", fields: [] },
        send_input: #{ name: "Bash", fields: [["text", "command"]] },
        read_file: #{ name: "Read", fields: file },
        edit_file: #{ name: "Edit", fields: file },
        write_file: #{ name: "Write", fields: file },
        search: #{ name: "Grep", fields: [["ignore_case", "-i"]] },
        list_files: #{ name: "Glob", fields: [["glob", "pattern"]] },
        web_fetch: #{ name: "WebFetch", fields: [] },
        read_skill: #{ name: "Skill", fields: [] },
        run_agent: #{ name: "Agent", fields: [["agent", "subagent_type"], ["task", "prompt"]] },
    }
}

private fn absolute(request, path) {
    path = request.path ?? if path[0] in ['/', '~'] { path } else { `${request.cwd}/${path}` };
    if path[0] in ['/', '~'] { real_path(path) ?? path } else { `${request.root}/${path}` }
}
