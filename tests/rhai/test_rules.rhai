import "std/claude" as claude;
import "std/permissions" as permissions;
import "std/rules" as rules;
import "std/shell" as shell;

private fn running(command) { tool_request(#{ tool: "run_shell", args: #{ command: command } }) }

private fn on_commands(pattern) { [#{ text: "the rule", kind: "command", pattern: pattern }] }

fn test_a_pattern_minds_the_space_before_its_star() {
    assert(shell::fits_pattern("ls", "ls *") && shell::fits_pattern("lsof", "ls*"));
    assert(!shell::fits_pattern("lsof", "ls *"));
}

fn test_a_rule_on_files_binds_those_that_a_command_names() {
    let on = |kind, pattern| rules::restricting(running("cat a > b; rm c"), [#{ text: "it", kind: kind, pattern: pattern }]) != ();
    assert(on.call("read", "a") && on.call("edit", "b") && on.call("edit", "c"));
    assert(!on.call("edit", "a") && !on.call("read", "b"));
}

fn test_one_part_is_enough_to_restrict_and_not_to_allow() {
    assert_eq(rules::restricting(running("a && nice /bin/rm x"), on_commands("rm x")), "the rule");
    assert_eq(rules::restricting(running("make && rm x"), on_commands("rm *")), "the rule");
    assert(!rules::cover(running("make && rm x"), on_commands("rm *"), []));
    assert(rules::cover(running("make && rm x"), on_commands("rm *"), ["make"]));
    assert(!permissions::hides_files());
}

fn test_a_call_goes_to_claude_codes_words_and_back() {
    let request = tool_request(#{ tool: "run_shell", args: #{ command: "ls", timeout_seconds: 2 } });
    let made = claude::calls_of(request)[0];
    assert_eq(made, #{ tool_name: "Bash", tool_input: #{ command: "ls", timeout: 2000 } });
    assert_eq(claude::args_from(request, made.tool_input, 0).timeout_seconds, 2.0);
    assert_eq(claude::response_of(made, "a").stdout, "a");
}

fn test_a_hook_reads_its_input() {
    let input = claude::input_for("Stop", #{ conversation: "c", cwd: "/", mode: "auto-edit", subagent: false });
    let ran = claude::run_hook(#{ command: "cat", env: #{} }, input, 60.0);
    assert_eq(parse_json(ran.stdout).permission_mode, "acceptEdits");
}

fn test_hooks_know_claude_codes_names_and_status() {
    assert_eq(claude::names_for("Agent"), ["Agent", "Task"]);
    let run = #{ model: "test:big", cwd: "/a/b", root: "/a", seconds: 1.5, usage: #{ input_tokens: 3, output_tokens: 4 } };
    assert_eq(claude::status_of(run).model.id, "big");
    assert_eq(claude::status_of(run).cost.total_duration_ms, 1500);
}

fn test_what_a_hook_exports_stays_out_of_its_output() {
    let hook = #{ event: "SessionStart", command: "echo export COLOUR=teal >>$CLAUDE_ENV_FILE; echo said", env: #{} };
    let ran = claude::run_hook_with_env_file(hook, #{}, 30);
    assert_eq([ran.stdout, ran.stderr, ran.exported], ["said\n", "", #{ COLOUR: "teal" }]);
}
