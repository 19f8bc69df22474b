import "std/sandbox" as sandbox;

private fn write(path) { tool_request(#{ tool: "write_file", args: #{ path: path } }) }

fn test_an_edit_is_free_unless_its_path_is_protected() {
    assert_eq(sandbox::decide(write("src/a.rs")), allow());
    assert_eq(sandbox::decide(write(".claude/settings.json")), ());
}

fn test_a_request_names_one_thing() {
    let request = tool_request(#{ tool: "request_sandbox_access", args: #{ host: "a.test", folder: "/a" } });
    assert_eq(sandbox::decide(request), deny("give just one of host, folder and command"));
}

fn test_caches_are_named_by_their_variables() { assert_eq(sandbox::caches().CARGO_HOME, "~/.cargo"); }

fn test_a_grant_is_kept_with_a_conversation() {
    assert_throws(|| sandbox::grant("a.test", (), ()), "conversation");
}
