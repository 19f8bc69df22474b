import "roster" as roster;

private fn tools_offered_to(name) {
    model_replies(["done"]);
    agent(name).run("Go");
    model_requests()[-1].tools
}

fn test_each_agent_of_the_roster_can_be_run_and_says_what_it_is_for() {
    assert_eq(roster::roster().keys(), ["explore", "general", "main"]);
    for name in roster::roster().keys() { assert(agent(name).description != "" && agent(name).prompt != "", name); }
}

fn test_explore_cannot_edit_and_the_others_can() {
    assert("edit_file" !in tools_offered_to("explore"));
    assert_contains(tools_offered_to("general"), "edit_file");
    assert_contains(tools_offered_to("main"), "run_agent");
}

fn test_a_model_is_offered_one_edit_tool_and_an_agent_with_only_one_keeps_it() {
    let offered = |model, tools| roster::offered_tools(#{ agent: "main", model: model, tools: tools });
    assert(roster::prefers_patches("openrouter:openai/GPT-5-mini") && !roster::prefers_patches("openai:gpt-4o"));
    assert_eq(offered.call("openai:gpt-5", ["edit_file", "apply_patch", "search"]), ["apply_patch", "search"]);
    assert_eq(offered.call("anthropic:claude", ["edit_file", "apply_patch"]), ["edit_file"]);
    assert_eq(offered.call("openai:gpt-5", ["edit_file"]), ["edit_file"]);
}

fn test_a_tool_for_people_is_left_out_when_nobody_is_there() {
    let available = [#{ name: "ask_user", interactive: true }, #{ name: "search", interactive: false }]
        .map(|tool| tool + #{ named: false, built_in: true, shipped: true });
    let wish = #{ wanted: "full", available: available, skills: "none" };
    assert_eq(roster::tools_for(wish + #{ interactive: false }), ["search"]);
    assert_eq(roster::tools_for(wish + #{ interactive: true }), ["ask_user", "search"]);
}
