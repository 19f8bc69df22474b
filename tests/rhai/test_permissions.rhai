import "std/permissions" as permissions;

private fn shell(command) { tool_request(#{ tool: "run_shell", args: #{ command: command } }) }

private fn write(path, mode) { tool_request(#{ tool: "write_file", args: #{ path: path }, mode: mode }) }

fn test_allows_follows_each_kind_of_rule() {
    assert(permissions::allows(shell("cargo test -q")));
    assert(!permissions::allows(shell("cargo test && rm x")));
    assert(permissions::allows(write("docs/a/b.md", "normal")));
    assert(!permissions::allows(write("src/a.rs", "normal")));
    assert(permissions::allows(tool_request(#{ tool: "linear__list_issues" })));
    assert(!permissions::allows(tool_request(#{ tool: "linear__close_issue" })));
}

fn test_allows_follows_the_mode() {
    assert(permissions::allows(write("src/a.rs", "auto-edit")));
    assert(!permissions::allows(write(".rhagent/config.toml", "auto-edit")));
    assert(!permissions::allows(write("docs/.env", "normal")));
    assert(permissions::allows(tool_request(#{ tool: "web_fetch", mode: "accept-all" })));
}

fn test_forbids_names_the_rule() {
    assert_eq(permissions::forbids(shell("make && git push origin")), "git push");
    assert_eq(permissions::forbids(tool_request(#{ tool: "start_process", args: #{ command: "git push" } })), "git push");
    assert_eq(permissions::forbids(shell("git status")), ());
    assert_eq(permissions::forbids(write("git push", "normal")), ());
}

fn test_each_protected_name_is_protected_at_any_depth_and_in_any_case() {
    assert_contains(permissions::protected_names(), ".rhagent");
    for name in permissions::protected_names() {
        assert(permissions::is_protected(`deep/${name.to_upper()}`), name);
    }
    assert(!permissions::is_protected("src/environment.rs"));
}

fn test_no_prefix_covers_a_protected_path() {
    assert(permissions::allows_command("touch a", ["touch"]));
    assert(!permissions::allows_command("touch .env", ["touch"]));
    assert(permissions::writes_protected(write(".env", "normal")));
}

fn test_no_rule_for_running_covers_leaving_the_sandbox() {
    let leaving = tool_request(#{ tool: "request_sandbox_access", args: #{ command: "cargo test" } });
    let staying = tool_request(#{ tool: "run_shell", args: #{ command: "cargo test" }, mode: "sandbox" });
    assert(permissions::leaves_sandbox(leaving) && !permissions::leaves_sandbox(staying));
    assert(!permissions::covered_by(staying, []));
}
