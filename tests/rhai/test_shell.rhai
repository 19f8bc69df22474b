import "std/shell" as shell;

private fn assert_reads(command) { assert(shell::only_reads(command), `should only read: ${command}`); }

private fn assert_asks(command) { assert(!shell::only_reads(command), `should not count as a read: ${command}`); }

private fn assert_writes(command) {
    assert_asks(command);
    assert(shell::why_writes(command) != (), `should be sure to write: ${command}`);
}

fn test_only_reads_judges_every_part() {
    assert_reads("git log --oneline | head -5 && cat a.txt 2>/dev/null");
    assert_asks("ls && make");
    assert_asks("cat $(touch x)");
}

fn test_why_writes_is_sure_or_silent() {
    assert_contains(shell::why_writes("echo x > a.txt"), "a.txt");
    assert_eq(shell::why_writes("make"), ());
    assert_eq(shell::why_writes("echo x > $TMPDIR/a"), ());
}

fn test_allowed_by_needs_the_whole_command_covered() {
    assert(shell::allowed_by("cargo test -q && cargo test --doc", ["cargo test"]));
    for command in ["cargo testify", "cargo test; rm x", "cargo test > log", "X=1 cargo test"] {
        assert(!shell::allowed_by(command, ["cargo test"]), command);
    }
}

fn test_denied_by_sees_behind_paths_and_options() {
    assert_eq(shell::denied_by("/usr/bin/git -C sub push", ["rm", "git push"]), "git push");
    assert_eq(shell::denied_by("git log --grep push", ["git push"]), ());
}

fn test_each_reader_only_reads() {
    assert_contains(shell::readers(), "cat");
    for program in shell::readers() {
        if program !in ["[", "[[", "(("] { assert_reads(program); }
    }
}

fn test_an_interpreter_reads_until_it_shows_a_sign_of_effects() {
    for program in shell::interpreters() { assert_reads(`${program} -e 1`); }
    for sign in shell::signs_of_effects() {
        if "'" !in sign { assert_asks(`python3 -c 'x ${sign} y'`); }
    }
}

fn test_python_may_run_only_listed_modules() {
    for name in shell::python_readers() { assert_reads(`python3 -m ${name}`); }
    assert_asks("python3 -m pip install x");
}

fn test_git_commands_are_sorted_by_their_lists() {
    for name in shell::git_readers() { assert_reads(`git ${name}`); }
    for name in shell::git_writers() { assert_writes(`git ${name} x`); }
    let listings = shell::git_listings();
    for name in listings.keys() { assert_reads(`git ${name} ${listings[name][0]}`); }
    assert_asks("git branch fresh");
}

fn test_each_writer_is_sure_to_write() {
    for program in shell::writers() + shell::compressors() { assert_writes(`${program} a.txt`); }
    for program in shell::last_argument_writers() { assert_writes(`${program} a b`); }
    assert_eq(shell::why_writes("cp a.txt $TMPDIR/a.txt"), ());
}

fn test_a_wrapper_or_a_shell_hides_nothing() {
    for program in shell::wrappers() {
        let wrapper = if program == "timeout" { "timeout 5" } else { program };
        assert_eq(shell::denied_by(`${wrapper} git push`, ["git push"]), "git push");
    }
    for program in shell::risky_wrappers() { assert_asks(`${program} ls`); }
    for program in shell::shells() { assert_writes(`${program} -c 'rm a.txt'`); }
}

fn test_an_options_value_is_not_taken_for_the_command() {
    for option in shell::options_with_values("sudo") {
        assert_eq(shell::denied_by(`sudo ${option} value git push`, ["git push"]), "git push");
    }
    assert_eq(shell::options_with_values("unheard-of"), []);
}

fn test_a_prefix_may_be_written_as_other_agents_write_it() {
    for prefix in ["git push *", "git push:*", "Bash(git push:*)"] {
        assert(shell::denied_by("git push origin", [prefix]) != (), prefix);
        assert(!shell::allowed_by("git status", [prefix]), prefix);
    }
}

fn test_what_prefixes_leave_and_which_would_do() {
    assert_eq(shell::unmatched("cargo test | tail -3; rm x", ["cargo test"]), ["rm x"]);
    assert_eq(shell::prefixes_for("cargo test -q"), ["cargo test"]);
    assert_eq(shell::prefixes_for("bash -c ls"), []);
}
