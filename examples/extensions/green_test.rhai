//! Tests green.rhai with a scripted model: `rhagent script test examples/extensions`.

fn test_the_model_is_sent_back_until_the_tests_pass() {
    write_text("test_it.py", "def test_it(): assert open('answer').read() == '42'");
    model_replies(["All done.", #{ tool: "write_file", args: #{ path: "answer", content: "42" } }, "Now it is."]);
    let result = agent("main").chat(#{ mode: "auto-edit" }).send("Make the test pass.").wait();
    assert_eq(result.text, "Now it is.");
    assert_contains(model_requests()[1].messages[-1].text, "The tests fail");
}
