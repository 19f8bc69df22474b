import "std/sandbox" as sandbox;

private fn write(path) { tool_request(#{ tool: "write_file", args: #{ path: path } }) }

fn test_an_edit_is_free_unless_its_path_is_protected() {
    assert_eq(sandbox::decide(write("src/a.rs")), allow());
    assert_eq(sandbox::decide(write(".claude/settings.json")), ());
}

fn test_a_request_names_one_thing() {
    let request = tool_request(#{ tool: "request_sandbox_access", args: #{ host: "a.test", folder: "/a" } });
    assert_eq(sandbox::decide(request), deny("give just one of host, folder, file, variable, git and command"));
}

fn test_caches_are_named_by_their_variables() { assert_eq(sandbox::caches().CARGO_HOME, "~/.cargo"); }

fn test_a_grant_is_kept_with_a_conversation() {
    assert_throws(|| sandbox::grant(#{ host: "a.test" }), "conversation");
}

fn test_one_answer_covers_a_registry() {
    assert_eq(sandbox::hosts_with("a.test"), ["a.test"]);
    assert_eq(sandbox::asked(#{ host: "pypi.org", reason: "pytest" }).values, ["pypi.org", "files.pythonhosted.org"]);
}

fn test_a_scripts_program_gets_what_was_granted_and_git_only_in_a_workspace() {
    let grant = sandbox::for_exec(#{ workspace: false, granted: #{ host: ["a.test"] } });
    assert_eq([grant.hosts, grant.git], [["a.test"], "read"]);
    assert_eq(sandbox::for_exec(#{ workspace: true, granted: #{} }).git, "write");
}

fn test_git_commit_and_its_kin_are_known() {
    import "std/shell" as shell;
    for command in ["git add -A && git commit -m x", "cd a; git -c a=b stash", "git switch -c new", "git branch -D old"] {
        assert(shell::changes_repository(command), command);
    }
    for command in ["git status", "git branch", "git stash list", "echo git commit", "cd $TMPDIR/r && git commit"] {
        assert(!shell::changes_repository(command), command);
    }
}
