import "context" as context;

private fn facts() {
    #{ agent: "main", prompt: "Be brief.", subagent: false, cwd: "/p", os: "linux", date: "2030-01-02", instructions: [] }
}

fn test_the_system_prompt_is_the_agents_own_and_the_place() {
    assert_eq(context::system_prompt(facts()), "Be brief.\n\nWorking directory: /p (linux). Today is 2030-01-02.");
}

fn test_the_system_prompt_has_the_projects_instructions_and_a_subagents_duty() {
    let more = #{ prompt: "", subagent: true, instructions: [#{ path: "AGENTS.md", text: "Use tabs." }] };
    let prompt = context::system_prompt(facts() + more);
    assert(prompt.starts_with("Only your final message"));
    assert(prompt.ends_with("AGENTS.md:\n\nUse tabs."));
}

fn test_each_message_holds_its_facts() {
    assert_contains(context::last_turn(#{ steps: 7 }), "all 7 steps");
    let task = context::structured_task(#{ task: "Count.", schema: "{\"type\":\"integer\"}" });
    assert(task.starts_with("Count.") && task.ends_with("{\"type\":\"integer\"}"));
    assert_contains(context::invalid_answer(#{ errors: ["one", "two"] }), "- one\n- two");
    assert_contains(context::summary_request(#{ transcript: "[user]\nhello\n" }), "[user]\nhello\n");
    assert(context::summary_message(#{ summary: "We met." }).ends_with("We met."));
}

fn test_a_summary_is_due_near_the_limit_on_overflow_or_on_request() {
    let keep = |tokens, reason| context::tokens_to_keep(#{ tokens: tokens, window: 1000, reason: reason });
    assert_eq(keep.call(850, "check"), ());
    assert_eq(keep.call(900, "check"), 180);
    assert_eq(keep.call(100, "overflow"), 20);
    assert_eq(keep.call(5000, "overflow"), 200);
    assert_eq(keep.call(100, "asked"), 0);
}

fn test_the_advice_on_tools_fits_the_agents_tools_and_limits() {
    let limits = #{ result_lines: 10, result_bytes: 500, shell_seconds: 7, max_shell_seconds: 70 };
    let reader = context::tool_advice(#{ tools: ["read_file"], limits: limits });
    assert(reader.contains("10 lines or 500 bytes") && !reader.contains("commit") && !reader.contains("7 s"));
    let writer = context::tool_advice(#{ tools: ["write_file", "run_shell"], limits: limits, max_steps: 9, scratch: "/s" });
    for fact in ["7 s", "70 s", "9 steps", "uncommitted", "/s"] { assert_contains(writer, fact); }
    assert_eq(context::tool_advice(#{ tools: [] }), "");
}

fn test_a_new_day_is_announced() {
    assert_eq(context::new_date(#{ date: "2030-01-03" }), "[Today is now 2030-01-03.]");
}

fn test_a_refusal_names_the_part_that_no_rule_covers() {
    assert_contains(context::why_not_allowed(tool_request(#{ tool: "run_shell", args: #{ command: "cargo test; rm x" } })), "`rm x`");
}

fn test_a_message_from_an_extension_names_it_first() {
    let lines = context::wake_message(#{ source: "ci", text: "!red" }).split("\n");
    assert_contains(lines[0], `extension "ci"`);
    assert_eq(lines[1], "!red");
}

fn test_the_model_is_told_what_its_mode_allows() {
    assert_contains(context::mode_advice(#{ mode: "normal", interactive: true }), "wait for the user's approval");
    assert_contains(context::mode_advice(#{ mode: "auto-edit" }), "only if the user's rules allow");
    assert_eq(context::mode_advice(#{ mode: "mine" }), ());
}
