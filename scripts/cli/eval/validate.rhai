//! Finds out whether a task can tell a solution from none.

import "std/cli" as cli;
import "cli/eval/programs" as programs;
import "cli/eval/surroundings" as surroundings;
import "cli/eval/tasks" as tasks;
import "cli/eval/trial" as trial;

/// Why the trial's task is of no use, or `()` if it is.
fn fault_of(it) {
    if exists(`${it.task.folder}/solution/solve.sh`) {
        trial::reset(it);
        let solving = trial::run_script(it, "solution", "solve.sh");
        if !solving.has_passed { return `its solution cannot be applied: ${last_line(solving.output)}`; }
        let solved = trial::grade(it);
        if solved.reward < 1.0 { return `the check fails with the real change: ${last_line(solved.output)}`; }
    }
    trial::reset(it);
    if trial::grade(it).reward > 0.0 { "the check passes without the change" }
}

/// `rhagent eval check`.
fn all_in(folder, jobs) {
    require_sandbox();
    let around = #{};
    let trials = [];
    for task in cli::or_refuse(|| tasks::all_in(folder)) {
        let key = task.repository ?? "";
        if key !in around { around[key] = surroundings::of(task.repository, [folder]); }
        trials.push(#{ task: task, surroundings: around[key], folder: folder_for(task.folder) });
    }
    let rows = [];
    programs::each(trials, jobs, |it| trial::start(it, |own| fault_of(own)), |it, result| {
        programs::remove_tree(it.folder);
        rows.push(#{ task: it.task.name, fault: result.error ?? result.data });
    });
    cli::list(rows, |row| [row.task, row.fault ?? "ok"]);
    if rows.some(|row| row.fault != ()) { exit(1); }
}

/// Where the trial with this key works. The name tells the agent nothing.
fn folder_for(key) { `${surroundings::trials_folder()}/${sha256(key).sub_string(0, 16)}` }

fn require_sandbox() {
    // The project being the home folder is no obstacle, since trials work elsewhere.
    let problem = with_setup(#{ folder: "/usr" }, || sandbox_problem()).data;
    if problem != () { cli::refuse(`evals need the sandbox, and there is none here: ${problem}`); }
}

private fn last_line(output) { (programs::lines(output).pop() ?? "it printed nothing").shorten(160) }
