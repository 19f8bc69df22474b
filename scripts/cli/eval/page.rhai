//! The report: one HTML page with no script and no outside file.

import "cli/eval/summary" as summary;

fn of(found, rows, trials) {
    let kept = #{};
    for it in trials { kept[key_of(it.task.name, it.variant.name, it.number)] = it; }
    let details = rows.map(|row| detail(row, kept[key_of(row.task, row.variant, row.trial)], found.unit));
    substitute(shipped_text("cli/eval/page.html"), #{
        table: summary::table(found).map(|cells, at| row_of(cells.map(|cell| escape(cell)), if at == 0 { "th" } else { "td" })).join(""),
        comparisons: summary::comparisons(found).map(|line| `<li>${escape(line)}</li>`).join(""),
        chart: chart(found), grid: grid(found, rows), details: details.join(""),
    })
}

private fn chart(found) {
    let points = found.variants.filter(|it| it.tasks > 0);
    let most = points.reduce(|most, it| max(most, it.cost_per_task), 1e-9) * 1.25;
    let marks = [];
    for step in 0..=4 {
        let y = 260 - 60 * step;
        marks.push(`<line x1="60" x2="700" y1="${y}" y2="${y}"/><text x="52" y="${y + 4}" text-anchor="end">${25 * step}%</text>`);
        marks.push(`<text x="${60 + 160 * step}" y="280" text-anchor="middle">${summary::amount(most * step / 4.0, found.unit)}</text>`);
    }
    let labels = [];
    for (it, at) in points {
        let x = (60.0 + 640.0 * it.cost_per_task / most).to_int();
        let y = (260.0 - 240.0 * it.solved / it.tasks).to_int();
        let below = y + 4;
        while labels.some(|other| abs(other[0] - x) < 150 && abs(other[1] - below) < 15) { below += 15; }
        labels.push([x, below]);
        marks.push(`<g class="v${at % 6}"><circle cx="${x}" cy="${y}" r="6"/><text x="${x + 10}" y="${below}">${escape(it.name)}</text></g>`);
    }
    marks.join("")
}

private fn grid(found, rows) {
    let links = #{};
    for row in rows {
        let look = if row.reward == () { ["error", "!"] } else if row.reward >= 1.0 { ["solved", "✓"] } else { ["failed", if row.reward > 0.0 { `${row.reward}` } else { "✗" }] };
        links[row.task] = links[row.task] ?? #{};
        let link = `<a class="${look[0]}" title="${look[0]}" href="#${key_of(row.task, row.variant, row.trial)}">${look[1]}</a>`;
        links[row.task][row.variant] = (links[row.task][row.variant] ?? "") + link;
    }
    let names = links.keys();
    let lines = names.map(|task| row_of([escape(task)] + found.variants.map(|it| links[task][it.name] ?? ""), "td"));
    row_of(["Task"] + found.variants.map(|it| escape(it.name)), "th") + lines.join("")
}

private fn detail(row, it, unit) {
    let kept = |name| if exists(`${it.out}/${name}`) { read_text(`${it.out}/${name}`) } else { "" };
    let lines = kept.call("diff.patch").shorten(100_000).split("\n").map(|line| {
        if line.starts_with("+") { `<ins>${escape(line)}</ins>` } else if line.starts_with("-") { `<del>${escape(line)}</del>` } else { escape(line) }
    });
    let cost = if row.reward != () { summary::amount(summary::cost_of(row, unit), unit) };
    let facts = [row.status, row.error, if row.reward != () { `reward ${row.reward}` }, cost, `${row.steps} steps`, `${row.seconds} s`];
    `<section id="${key_of(row.task, row.variant, row.trial)}"><a href="#tasks">Close</a>
<h3>${escape(row.task)}: ${escape(row.variant)}, trial ${row.trial}</h3><p>${escape(facts.filter(|fact| fact != ()).join(" · "))}</p>
<h4>Task</h4><pre>${escape(it.task.instruction)}</pre><h4>Diff</h4><pre>${if lines == [""] { "No file changed." } else { lines.join("\n") }}</pre>
<h4>End of the check's output</h4><pre>${escape(kept.call("check.log").sub_string(-4000))}</pre></section>`
}

private fn row_of(cells, tag) { `<tr>${cells.map(|cell| `<${tag}>${cell}</${tag}>`).join("")}</tr>` + "\n" }

private fn key_of(task, variant, number) { "t" + sha256(to_json([task, variant, number])).sub_string(0, 12) }

private fn escape(text) { text.replace_all("&", "&amp;").replace_all("<", "&lt;").replace_all(">", "&gt;").replace_all(`"`, "&quot;") }
