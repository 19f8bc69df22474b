//! Measure what helps and what it costs, on tasks from your own repository

import "std/cli" as cli;

/// Make tasks from the commits that changed both code and tests
/// @param --check: string The command that runs the tests, such as "pytest -q".
/// @param --out: string The folder for the tasks.
/// @param --limit: int? Stop at this many tasks [default: 50].
/// @param --commits: int? How far back to look [default: 1000].
/// @param --jobs: int? How many commits to try at once [default: 2].
/// @param reword: bool Have the model write each instruction, from the commit's message and tests.
fn cli_eval__mine(check, out, limit, commits, jobs, reword) {
    import "cli/eval/mine" as mine;
    if trim(check) == "" { cli::refuse("--check is empty"); }
    mine::from_history(#{
        check: check, out: absolute(out), reword: reword, jobs: at_least_one("jobs", jobs ?? 2),
        limit: at_least_one("limit", limit ?? 50), commits: at_least_one("commits", commits ?? 1000),
    });
}

/// See that each task scores 1 with its solution, and 0 without
/// @param tasks: string A task, or a folder of them.
/// @param --jobs: int? How many to try at once [default: 2].
fn cli_eval__check(tasks, jobs) {
    import "cli/eval/validate" as validate;
    validate::all_in(absolute(tasks), at_least_one("jobs", jobs ?? 2));
}

/// Try your set-up and its variants on each task, and compare them
///
/// --model may be given several times. The same command again does only what is left.
/// @param tasks: string A task, or a folder of them.
/// @param --out: string The folder for the results.
/// @param --compare: [string]? A variant: an extension, a policy.rhai, or a TOML file of settings. It may be given several times.
/// @param --trials: int? How often each variant tries each task [default: 1].
/// @param --jobs: int? How many trials run at once [default: 4].
/// @param fail_on_loss: bool Exit with 5 if a variant clearly solves fewer tasks than the first.
fn cli_eval__run(tasks, out, compare, trials, jobs, fail_on_loss) {
    import "cli/eval/run" as run;
    import "cli/eval/variants" as variants;
    run::compare(#{
        tasks: absolute(tasks), out: absolute(out), variants: cli::or_refuse(|| variants::of(compare, flags().models)),
        trials: at_least_one("trials", trials ?? 1), jobs: at_least_one("jobs", jobs ?? 4), fails_on_loss: fail_on_loss,
    });
}

/// List the calls of past conversations that a changed policy or extension would decide otherwise
///
/// No model is asked and no tool runs. Without --compare, your present set-up is compared with what was decided then.
/// @param --compare: [string]? An extension, a policy.rhai, or a TOML file of settings. It may be given several times.
/// @param --last: int? How many of the project's conversations [default: 100].
fn cli_eval__replay(compare, last) {
    import "cli/eval/replay" as replay;
    import "cli/eval/variants" as variants;
    replay::compare(cli::or_refuse(|| variants::of(compare, [])), at_least_one("last", last ?? 100));
}

/// Print a conversation as a trajectory in ATIF, the format of Harbor
/// @param conversation: string? Its id or its file [default: the project's latest].
fn cli_eval__export(conversation) {
    import "std/records" as records;
    let fits = |it| conversation == () || it.id.starts_with(conversation) || it.id.ends_with(conversation);
    let saved = if conversation?.ends_with(".jsonl") ?? false { #{ id: conversation, path: conversation } } else { conversations(100_000).find(fits) };
    if saved == () { cli::refuse("this project has no such conversation\n  help: /resume in the REPL lists them"); }
    let trajectory = records::as_atif(cli::or_refuse(|| records::read(saved.path)), saved.id);
    if trajectory.steps.is_empty() { cli::refuse(`${saved.path}: it holds no message`); }
    print_json(trajectory);
}

private fn at_least_one(flag, count) { if count < 1 { cli::refuse(`--${flag} must be at least 1`) } else { count } }

// The folder need not exist yet.
private fn absolute(path) {
    if exists(path) { return real_path(path); }
    let parts = path.replace_all("/+$", "").split("/");
    let name = parts.pop();
    `${absolute(if parts.is_empty() { "." } else { parts.join("/") + "/" }).replace_all("/$", "")}/${name}`
}
