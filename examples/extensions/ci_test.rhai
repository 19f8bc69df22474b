//! Tests ci.rhai with a scripted server and model: `rhagent script test examples/extensions`.

fn test_a_failed_build_wakes_the_agent() {
    http_replies([#{ json: #{ state: "failed", log: "no such file" } }]);
    model_replies(["I will look."]);
    enter("/follow https://ci.example/builds/7");
    assert_contains(next_wake(60), "I will look.");
    assert_eq(http_requests()[0].url, "https://ci.example/builds/7");
    assert_contains(model_requests()[0].messages[0].text, "no such file");
}
