import "std/git" as git;

private fn commit(paths) {
    git::output(["init", "--quiet"]);
    for path in paths { write_text(path, "old\n"); }
    git::output(["add", "--all"]);
    git::output(["-c", "user.name=Test", "-c", "user.email=test@example.invalid", "commit", "--no-gpg-sign", "-m", "Begin"]);
}

fn test_output_gives_what_git_printed_or_throws_what_it_said() {
    commit(["a.txt"]);
    assert_eq(git::output(["log", "--format=%s"]), "Begin\n");
    assert_throws(|| git::output(["show", "nowhere"]), "nowhere");
}

fn test_output_runs_no_hook() {
    git::output(["init", "--quiet"]);
    write_text(".git/hooks/pre-commit", "#!/bin/sh\ntouch hooked\n");
    exec(["chmod", "+x", ".git/hooks/pre-commit"]);
    commit(["a.txt"]);
    assert(!exists("hooked"));
}

fn test_changed_files_keeps_odd_names_and_leaves_out_deleted_ones() {
    commit(["same.txt", "gone.txt", "café \"1\".txt"]);
    write_text("café \"1\".txt", "new\n");
    exec(["rm", "gone.txt"]);
    assert_eq(git::changed_files("HEAD"), ["café \"1\".txt"]);
}

fn test_a_base_is_never_taken_for_an_option() {
    commit(["a.txt"]);
    assert_throws(|| git::changed_files("--output=made"), "git failed");
    assert(!exists("made"));
}

fn test_diff_shows_one_file_even_if_its_name_is_a_glob() {
    commit(["*.txt", "b.txt"]);
    write_text("*.txt", "new\n");
    write_text("b.txt", "other\n");
    let diff = git::diff("HEAD", "*.txt");
    assert_contains(diff, "-old\n+new\n");
    assert("other" !in diff);
}

fn test_the_branch_is_read_without_git() {
    assert_eq(git::branch(), ());
    commit(["a.txt"]);
    git::output(["switch", "--quiet", "--create", "fix/teal"]);
    assert_eq(git::branch(), "fix/teal");
    git::output(["switch", "--quiet", "--detach"]);
    assert_eq(git::branch(), git::output(["rev-parse", "HEAD"]).sub_string(0, 7));
}
