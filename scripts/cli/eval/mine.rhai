//! Makes tasks from a repository's history. A commit's code is the solution, and its tests are the check.

import "std/cli" as cli;
import "cli/eval/programs" as programs;
import "cli/eval/surroundings" as surroundings;
import "cli/eval/task-files" as task_files;
import "cli/eval/tasks" as tasks;
import "cli/eval/trial" as trial;
import "cli/eval/validate" as validate;

fn is_test(path) {
    let in_folder = `(^|/)(tests?|specs?|__tests__|__snapshots__|testdata)/|^testing/`;
    !path.find_all(in_folder + `|(^|/)(test_[^/]*|conftest\.py|tests?\.\w+)$|[._-](test|spec)s?\.[^/]+$|[a-z]Tests?\.\w+$`).is_empty()
}

fn is_code(path) {
    !is_test(path) && path.find_all(`(?i)\.(md|rst|txt|adoc|lock)$|(^|/)(docs?/|\.|(changelog|changes|readme|license)$)`).is_empty()
}

fn from_history(options) {
    validate::require_sandbox();
    let where = cli::or_refuse(|| programs::git(cwd(), ["rev-parse", "--show-toplevel", "HEAD", "--show-prefix"])).split("\n");
    options += #{ repository: where[0], head: where[1], prefix: where[2] };
    let around = surroundings::of(options.repository, [options.out]);
    let all = commits(options);
    let candidates = all.filter(|it| it.paths.some(|path| is_test(path)) && it.paths.some(|path| is_code(path)));
    log(`${candidates.len()} of ${cli::counted(all.len(), "commit")} changed both code and tests.`);

    let rows = [];
    let kept = 0;
    let start = |commit| {
        let it = #{ task: #{ repository: options.repository }, surroundings: around, folder: validate::folder_for(options.out + commit.id) };
        trial::start(it + #{ commit: commit, options: options }, |own| make_task(own))
    };
    programs::each(candidates, options.jobs, start, |commit, result| {
        let folder = validate::folder_for(options.out + commit.id);
        if kept < options.limit {
            let dropped = result.error ?? result.data;
            if dropped == () { keep(`${folder}/task`, commit, options); kept += 1; }
            rows.push(#{ commit: commit.id, task: if dropped == () { commit.name }, dropped: dropped });
            if !flags().json { print(escape_controls(if dropped == () { `kept     ${commit.name}` } else { `dropped  ${commit.name}: ${dropped}` })); }
        }
        programs::remove_tree(folder);
        kept < options.limit
    });
    if flags().json { print_json(rows); } else { print(`${cli::counted(kept, "task")} in ${options.out}, and ${rows.len() - kept} dropped.`); }
    if kept == 0 { exit(1); }
}

private fn commits(options) {
    let format = ["log", "-z", "--no-merges", "--min-parents=1", "--no-renames", "--no-show-signature", "--name-only", "--format=%x01%H%x02%B%x02"];
    programs::git(options.repository, format + [`--max-count=${options.commits}`]).split("\x01").extract(1).map(|entry| {
        let parts = entry.split("\x02");
        let words = parts[1].split("\n")[0].to_lower().find_all("[a-z0-9]+").extract(0, 6);
        let paths = parts[-1].replace_all("^\x00\n?", "").split("\x00").filter(|path| path != "");
        #{ id: parts[0], message: parts[1], paths: paths, name: ([parts[0].sub_string(0, 8)] + words).join("-") }
    })
}

/// Drafts the task in the trial's folder. Gives why it must be dropped, or `()`.
private fn make_task(it) {
    if exists(`${it.options.out}/${it.commit.name}`) { return; }
    if it.commit.paths.len() > 50 { return "it changed over 50 files"; }
    let draft = `${it.folder}/task`;
    let commit = it.commit + #{ tests: it.commit.paths.filter(|path| is_test(path)), code: it.commit.paths.filter(|path| is_code(path)) };
    task_files::at_parent(draft, commit, it.options);
    let fault = validate::fault_of(it + #{ task: tasks::read(draft) });
    if !(fault?.starts_with("the check fails") ?? false) || commit.id == it.options.head { return fault; }
    // Old code often fails with today's dependencies. Today's code with this change taken out does not.
    try { task_files::at_head(draft, commit, it.options); } catch { return fault; }
    validate::fault_of(it + #{ task: tasks::read(draft) })
}

// A task that is there already may have been edited, so it stays as it is.
private fn keep(draft, commit, options) {
    let folder = `${options.out}/${commit.name}`;
    if exists(folder) { return; }
    if options.reword { write_text(`${draft}/instruction.md`, reworded(commit, options) + "\n"); }
    programs::bash(`mkdir -p "$(dirname "$2")"; mv "$1" "$2"`, [draft, folder]);
}

private fn reworded(commit, options) {
    let tests = programs::git(options.repository, ["diff", "--no-ext-diff", `${commit.id}^`, commit.id, "--"] + commit.paths.filter(|path| is_test(path)));
    let system = "Write the task that this commit solved, as a user would ask for it. Say what must work, with every name and message "
        + "that the tests rely on. Do not say how to do it, and do not mention the tests or the commit. Reply with the task alone.";
    let reply = ask_model(#{ system: system, messages: [#{ role: "user", text: `${commit.message}${"\n"}${tests.shorten(20_000)}` }] });
    if reply.error != () || trim(reply.message.text) == "" { throw `the model could not reword ${commit.name}: ${reply.error ?? "it said nothing"}`; }
    trim(reply.message.text)
}
