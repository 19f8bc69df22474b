//! Runs every trial that the results lack, and reports.

import "std/cli" as cli;
import "std/json" as json;
import "cli/eval/page" as page;
import "cli/eval/programs" as programs;
import "cli/eval/summary" as summary;
import "cli/eval/surroundings" as surroundings;
import "cli/eval/tasks" as tasks;
import "cli/eval/trial" as trial;
import "cli/eval/validate" as validate;
import "cli/eval/variants" as variants;

fn compare(options) {
    validate::require_sandbox();
    let all = cli::or_refuse(|| tasks::all_in(options.tasks));
    cli::or_refuse(|| claim_folder(options, all));
    let trials = plan(options, all);
    let rows = #{};
    for it in trials { if exists(`${it.out}/result.json`) { rows[it.id] = json::read(`${it.out}/result.json`); } }
    let in_order = || trials.filter(|it| it.id in rows).map(|it| rows[it.id]);
    let save = || write_text(`${options.out}/trials.jsonl`, in_order.call().map(|row| to_json(row) + "\n").join(""));
    save.call();

    // The second round is for trials that an outage cut off.
    let has_budget = true;
    for round in 0..2 {
        let left = trials.filter(|it| has_budget && rows[it.id]?.reward == ());
        let failures = 0;
        programs::each(left, options.jobs, |it| trial::start(it, |own| trial::carry_out(own)), |it, result| {
            let row = row_of(it, result);
            if row.status == "stopped" { has_budget = false; return false; }
            rows[it.id] = row;
            if row.reward != () { record(it, row, options.out); }
            log(escape_controls(summary::progress(row, rows.values(), trials.len())));
            failures = if row.reward == () { failures + 1 } else { 0 };
            failures < 2 * options.jobs + 2
        });
    }
    save.call();
    report(options, trials, in_order.call(), has_budget);
}

// Each task is tried by all variants before the next, so that a run that is cut short still has pairs.
private fn plan(options, all) {
    let around = #{};
    let trials = [];
    for number in 1..=options.trials {
        for task in all {
            let key = task.repository ?? "";
            if key !in around { around[key] = surroundings::of(task.repository, [options.tasks, options.out] + beside(options.tasks, all)); }
            for variant in options.variants {
                let id = `${task.name}/${as_folder(variant.name)}/${number}`;
                trials.push(#{
                    id: id, number: number, task: task, variant: variant, surroundings: around[key],
                    out: `${options.out}/trials/${id}`, folder: validate::folder_for(options.out + id),
                });
            }
        }
    }
    trials
}

// A task may be a link to a folder elsewhere.
private fn beside(folder, all) { all.map(|task| real_path(task.folder)).filter(|real| !real.starts_with(folder)) }

private fn as_folder(name) {
    let safe = name.replace_all("[^A-Za-z0-9_-]+", "-");
    if safe == name { name } else { `${safe}-${sha256(name).sub_string(0, 6)}` }
}

/// Refuses results that were had with other tasks or variants of these names, since mixing them would mislead.
private fn claim_folder(options, all) {
    let file = `${options.out}/eval.json`;
    let known = if exists(file) { json::read(file) } else { #{ version: 1, variants: #{}, tasks: #{} } };
    if known.version != 1 { throw `${file}: a newer rhagent wrote this; upgrade`; }
    if !exists(file) && ["trials", "trials.jsonl", "report.html", "summary.json"].some(|name| exists(`${options.out}/${name}`)) {
        throw `${options.out}: it holds files that the results would replace` + "\n  help: choose another --out";
    }
    let now = #{ variants: #{}, tasks: #{} };
    for it in options.variants { now.variants[it.name] = variants::identity(it); }
    for it in all { now.tasks[it.name] = sha256(to_json([it.instruction, it.commit, read_text(`${it.folder}/tests/test.sh`)])); }
    for kind in ["variants", "tasks"] {
        let names = now[kind].keys();
        let changed = names.find(|name| name in known[kind] && known[kind][name] != now[kind][name]);
        if changed != () { throw `${changed} has changed since the results in ${options.out} were had` + "\n  help: choose another --out"; }
        known[kind] += now[kind];
    }
    json::write(file, known);
}

private fn row_of(it, result) {
    let failed = #{ status: "error", error: result.error, reward: (), cost: 0.0, usage: result.usage, steps: 0, seconds: 0.0 };
    #{ version: 1, task: it.task.name, variant: it.variant.name, trial: it.number } + (result.data ?? failed)
}

private fn record(it, row, out) {
    json::write(`${it.out}/result.json`, row);
    append_text(`${out}/trials.jsonl`, to_json(row) + "\n");
    programs::remove_tree(it.folder);
}

private fn report(options, trials, rows, has_budget) {
    let found = summary::of(rows, options.variants.map(|it| it.name));
    json::write(`${options.out}/summary.json`, found);
    write_text(`${options.out}/report.html`, page::of(found, rows, trials));
    if flags().json { print_json(found); } else { summary::show(found); print(`${"\n"}The report is ${options.out}/report.html`); }
    let left = trials.len() - rows.filter(|row| row.reward != ()).len();
    if left > 0 {
        log("warning", `${left} of ${cli::counted(trials.len(), "trial")} did not finish, and count for nothing. The same command goes on with them.`);
        exit(if has_budget { 1 } else { 3 });
    }
    if options.fails_on_loss && found.variants.some(|it| it.success?.verdict == "lower") { exit(5); }
}
