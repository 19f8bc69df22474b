//! One variant on one task: the agent works in a sandboxed folder, and then the task's tests judge it there.
//!
//! A trial has its `task`, `surroundings`, `variant`, the `folder` to work in, and one for what is kept, `out`.

import "std/json" as json;
import "std/records" as records;
import "cli/eval/programs" as programs;
import "cli/eval/surroundings" as surroundings;
import "cli/eval/tasks" as tasks;

/// Calls `work(trial)` as a job, in which `exec` is held to the trial's folder.
fn start(trial, work) {
    programs::bash(`mkdir -p -m 700 "$1"; mkdir -p "$2/files"`, [surroundings::trials_folder(), trial.folder]);
    with_setup(surroundings::setup_for(trial, #{}, [`${trial.folder}/check`]), || work.call(trial))
}

/// Gives the trial's row. Called again after a kill or an error, it goes on where it was.
fn carry_out(trial) {
    let started = `${trial.folder}/started`;
    if !exists(started) {
        programs::remove_tree(trial.out);
        write_text(started, reset(trial));
    }
    let ended = `${trial.out}/run.json`;
    if !exists(ended) {
        let run = run_agent(trial);
        if run.status in ["error", "stopped"] { return run; }
        keep_work(trial, read_text(started));
        json::write(ended, run);
    }
    let graded = grade(trial);
    write_text(`${trial.out}/check.log`, graded.output);
    json::read(ended) + #{ reward: graded.reward }
}

/// Makes the starting files anew, and gives their commit.
fn reset(trial) {
    programs::remove_tree(`${trial.folder}/files`);
    tasks::make_files(trial.task, `${trial.folder}/files`, trial.surroundings.packages)
}

private fn run_agent(trial) {
    let variant = trial.variant;
    let task = trial.task;
    let setup = variant.setup + surroundings::setup_for(trial, variant.setup.settings ?? #{}, []) + #{ journal: `${trial.out}/journal.jsonl` };
    let began = clock();
    let job = with_setup(setup, || agent("main").run(task.instruction, #{ timeout_seconds: task.agent_seconds })).wait();
    let run = job.data ?? job;
    // Neither an outage nor the end of the budget says anything about the task.
    let is_cut_off = run.stop_reason == "max_cost" || run.status == "interrupted" || (job.data == () && run.status == "limit");
    #{
        status: if is_cut_off { "stopped" } else if run.status == "failed" { "error" } else { run.status }, error: run.error,
        cost: run.cost, usage: run.usage, steps: run.steps, seconds: ((clock() - began) * 1000.0).round() / 1000.0, reward: (),
    }
}

private fn keep_work(trial, commit) {
    const DIFF = `
        cd "$1"; export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1
        git add --all --intent-to-add --ignore-errors || true
        git diff --no-ext-diff --no-textconv "$2" >"$3" || true`;
    programs::bash(DIFF, [`${trial.folder}/files`, commit, `${trial.out}/diff.patch`]);
    json::write(`${trial.out}/trajectory.json`, records::as_atif(records::read(`${trial.out}/journal.jsonl`), trial.id));
}

/// Runs the task's tests, and gives the `reward` and their `output`.
fn grade(trial) {
    let ran = run_script(trial, "tests", "test.sh");
    let logs = `${trial.folder}/check/logs/verifier`;
    ran + #{ reward: written_reward(logs) ?? if ran.has_passed { 1.0 } else { 0.0 } }
}

/// Runs a script of the task's `tests` or `solution`, confined. Harbor's fixed paths in it lead to ours.
fn run_script(trial, part, name) {
    let check = `${trial.folder}/check`;
    let own = `${check}/${part}`;
    programs::remove_tree(check);
    const COPY = `
        mkdir -p "$2/logs/verifier"; cp -R "$1" "$2/"; chmod -R u+w "$2"; ln -s ../files "$2/app"
        cd "$3"; for it in *.sh *.py; do if [ -f "$it" ] && ! [ -L "$it" ]; then echo "$it"; fi; done`;
    for file in programs::lines(programs::bash(COPY, [`${trial.task.folder}/${part}`, check, own])) {
        let text = read_text(`${own}/${file}`).replace_all("\r\n", "\n");
        let fixed = `(?m)(^|[\s"'=(<>])/(logs/verifier|tests|solution|app)([/\s"';)]|$)`;
        write_text(`${own}/${file}`, text.replace_all(fixed, "${1}" + check.replace("$", "$$") + "/${2}${3}"));
    }
    // What the sandbox blocks makes `exec` throw, although the script has run to its end.
    let argv = ["bash", "-c", `bash "$1" >"$2/output" 2>&1; echo $? >"$2/code"`, "eval", `${own}/${name}`, check];
    let note = "";
    try { exec(argv, #{ confine: true, timeout_seconds: trial.task.check_seconds }); } catch (error) { note = `${error}`.split("; if it runs")[0]; }
    if !exists(`${check}/output`) { throw `${name} could not be run: ${note}`; }
    let output = programs::bash(`[ -L "$1" ] || tail -c 200000 "$1"`, [`${check}/output`]);
    #{ has_passed: exists(`${check}/code`) && trim(read_text(`${check}/code`)) == "0", output: output + note }
}

private fn written_reward(logs) {
    for name in ["reward.json", "reward.txt"] {
        if !exists(`${logs}/${name}`) { continue; }
        let value = ();
        try { value = parse_json(read_text(`${logs}/${name}`)); } catch { }
        try { value = value ?? parse_float(trim(read_text(`${logs}/${name}`))); } catch { }
        if type_of(value) == "map" { value = value.reward ?? if value.len() == 1 { value.values()[0] }; }
        if type_of(value) in ["i64", "f64"] && is_finite(value + 0.0) { return value + 0.0; }
        throw `test.sh wrote a ${name} with no number that is the reward`;
    }
    return;
}
