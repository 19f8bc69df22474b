import "policy" as policy;

private fn decide(tool, args) { policy::on_tool(tool_request(#{ tool: tool, args: args, mode: "accept-all" })) }

fn test_frozen_files_are_refused_in_every_mode() {
    assert_contains(decide("edit_file", #{ path: "migrations/001.sql" }), "is frozen");
    assert_contains(decide("write_file", #{ path: "Cargo.lock" }), "is frozen");
    assert_eq(decide("write_file", #{ path: "src/main.rs" }), allow());
}

fn test_the_shipped_rules_still_apply() {
    assert_contains(decide("run_shell", #{ command: "cd infra && terraform apply" }), "forbids");
}

fn test_only_a_person_can_allow_the_web() {
    assert_eq(policy::on_tool(tool_request(#{ tool: "web_fetch" })), confirm());
    assert_contains(policy::on_tool(tool_request(#{ tool: "web_fetch", interactive: false })), "off the web");
}

fn test_the_model_never_sees_a_customer_number() {
    write_text("orders.log", "CUST-123456 paid");
    model_replies([#{ tool: "read_file", args: #{ path: "orders.log" } }, "Someone paid."]);
    agent("main").run("Who paid?");
    assert_contains(model_requests()[1].messages[-1].text, "[customer] paid");
}

fn test_a_subagent_is_stopped_after_20_steps() {
    model_replies([#{ tool: "run_agent", args: #{ agent: "explore", task: "Look for ever." } }]);
    for step in 0..20 { model_replies([#{ tool: "list_files" }]); }
    model_replies(["I ran out of steps.", "So be it."]);
    assert_eq(agent("main").run("Go").text, "So be it.");
    assert_contains(model_requests()[-1].messages[-1].text, "limit of 20 steps");
}
