//! Turns trials into figures, and says when a difference is only noise.
//!
//! A variant is compared with the first, task by task. Trials of one task are averaged first, since they are not independent.

import "std/stats" as stats;

/// The figures of each variant. Costs are in dollars, or if any price is unknown, in tokens.
fn of(rows, names) {
    rows.retain(|row| row.reward != ());
    let unit = unit_of(rows);
    let by_variant = names.map(|name| by_task(rows.filter(|row| row.variant == name), unit));
    let variants = [];
    for (tasks, at) in by_variant {
        let total = |field| tasks.values().reduce(|sum, task| sum + task[field], 0.0);
        let solved = total.call("solved");
        variants.push(#{
            name: names[at], tasks: tasks.len(), solved: solved,
            cost_per_task: if !tasks.is_empty() { total.call("cost") / tasks.len() },
            cost_per_solved: if solved > 0.0 { total.call("cost") / solved },
            success: if at > 0 { difference(by_variant[0], tasks, "reward") },
            cost: if at > 0 { difference(by_variant[0], tasks, "cost") },
        });
    }
    #{ version: 1, unit: unit, variants: variants }
}

private fn by_task(rows, unit) {
    let trials = #{};
    for row in rows { trials[row.task] = (trials[row.task] ?? []) + [row]; }
    let means = #{};
    for task in trials.keys() {
        let own = trials[task];
        means[task] = #{
            trials: own.len(), reward: stats::mean(own.map(|row| row.reward)), cost: stats::mean(own.map(|row| cost_of(row, unit))),
            solved: stats::mean(own.map(|row| if row.reward >= 1.0 { 1.0 } else { 0.0 })),
        };
    }
    means
}

private fn difference(first, other, field) {
    let common = other.keys().filter(|task| task in first);
    if common.is_empty() { return; }
    let found = stats::interval(common.map(|task| other[task][field] - first[task][field]));
    // Where all differences are equal the interval has no width. Fewer than six pairs do that by chance too often.
    let pairs = common.reduce(|sum, task| sum + min(first[task].trials, other[task].trials), 0);
    let can_tell = found.low != () && (pairs >= 6 || found.high - found.low > 1e-12);
    let verdict = if can_tell && found.high < -1e-12 { "lower" } else if can_tell && found.low > 1e-12 { "higher" } else { "unclear" };
    found + #{ tasks: common.len(), verdict: verdict }
}

private fn unit_of(rows) { if rows.all(|row| row.cost != ()) && rows.some(|row| row.cost > 0.0) { "dollars" } else { "tokens" } }

fn cost_of(row, unit) { if unit == "dollars" { row.cost } else { row.usage.input_tokens + row.usage.output_tokens + 0.0 } }

/// A line for a trial that has just ended.
fn progress(row, rows, planned) {
    let unit = unit_of(rows);
    let spent = amount(rows.reduce(|sum, it| sum + cost_of(it, unit), 0.0), unit);
    let outcome = if row.reward == () { `error: ${row.error}` } else if row.reward >= 1.0 { "solved" } else if row.reward <= 0.0 { "not solved" } else { `scored ${row.reward}` };
    `[${rows.filter(|it| it.reward != ()).len()}/${planned}, ${spent}] ${row.task}, ${row.variant}: ${outcome}`
}

/// The summary as rows of cells, with a heading.
fn table(found) {
    let variants = found.variants;
    [["Variant", "Cost per solved task", "Solved", "Cost per task"]] + variants.map(|it| {
        [it.name, amount(it.cost_per_solved, found.unit), `${rounded(it.solved, 1).replace_all("\\.0$", "")} of ${it.tasks}`, amount(it.cost_per_task, found.unit)]
    })
}

/// A sentence for each paired difference.
fn comparisons(found) {
    let lines = [];
    for it in found.variants.filter(|it| it.success != ()) {
        let heading = `${it.name} against ${found.variants[0].name}`;
        lines.push(`${heading}, success: ${in_words(it.success, |share| `${rounded(share * 100.0, 1)} points`)}`);
        lines.push(`${heading}, cost per task: ${in_words(it.cost, |cost| amount(cost, found.unit))}`);
    }
    lines
}

fn show(found) {
    print_table(table(found));
    for (line, at) in comparisons(found) { print(if at == 0 { "\n" } else { "" } + escape_controls(line)); }
}

private fn in_words(it, format) {
    let signed = |value| (if value < 0.0 { "-" } else { "+" }) + format.call(abs(value));
    let range = if it.low == () { "one task gives no interval" } else { `95% interval ${signed.call(it.low)} to ${signed.call(it.high)}` };
    `${if it.verdict == "unclear" { "no clear difference" } else { "clearly " + it.verdict }}, ${signed.call(it.mean)} (${range})`
}

fn amount(cost, unit) {
    if cost == () { "-" } else if unit == "tokens" { `${cost.round().to_int()} tokens` } else { "$" + rounded(cost, if cost < 1.0 { 4 } else { 2 }) }
}

private fn rounded(value, decimals) {
    let scale = 10 ** decimals;
    let whole = (value * scale).round().to_int();
    `${whole / scale}.` + `${scale + whole % scale}`.sub_string(1)
}
