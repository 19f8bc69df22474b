import "policy" as policy;

private fn shell(command, fields) {
    policy::on_tool(tool_request(#{ tool: "run_shell", args: #{ command: command } } + fields))
}

fn test_reading_is_free_and_writing_asks() {
    assert_eq(policy::on_tool(tool_request(#{ tool: "read_file" })), allow());
    assert_eq(policy::on_tool(tool_request(#{ tool: "write_file", args: #{ path: "a.txt" } })), confirm());
    assert_eq(policy::on_tool(tool_request(#{ tool: "unheard_of", gate: "approve" })), confirm());
}

fn test_a_command_that_only_reads_runs_confined_until_it_hits_the_wall() {
    assert_eq(shell("ls", #{}), confine());
    assert_eq(shell("ls", #{ blocked: true }), confirm());
    assert_eq(shell("make", #{}), confirm());
    assert_eq(shell("cargo test", #{}), allow());
}

fn test_a_denial_beats_every_mode() {
    assert_eq(shell("git push", #{ mode: "accept-all" }), deny("deny_shell forbids \"git push\""));
}

fn test_a_read_only_agent_is_confined_or_refused_and_never_asked_about() {
    assert_eq(shell("make", #{ read_only: true, mode: "accept-all" }), confine());
    assert_contains(shell("rm a.txt", #{ read_only: true }), "this shell is read-only");
}

fn test_results_and_jobs_pass_unchanged() {
    assert_eq(policy::on_result(tool_request(#{ tool: "read_file" }), "text"), "text");
    assert_eq(policy::on_dispatch(#{ agent: "explore" }), #{ agent: "explore" });
}

fn test_a_write_that_nobody_approves_blocks_the_run() {
    model_replies([#{ tool: "write_file", args: #{ path: "a.txt", content: "x" } }, "I could not."]);
    assert_eq(agent("main").run("Write it").status, "blocked");
    assert(!exists("a.txt"));
}

fn test_the_plain_modes_leave_the_decision_to_the_policy() {
    let request = tool_request(#{ tool: "write_file", args: #{ path: "a.txt" } });
    assert_eq([policy::mode_normal(request), policy::mode_auto_edit(request), policy::mode_accept_all(request)], [(), (), ()]);
}
