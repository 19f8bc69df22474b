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
