#!/usr/bin/env rhagent
//! Labels each issue of a spreadsheet three times, and keeps the majority's answer.
//!
//!     triage.rhai ISSUES.csv SCHEMA.json OUT.csv

import "std/csv" as csv;
import "std/flow" as flow;
import "std/json" as json;
import "std/text" as text;

if args().len() != 3 { log("usage: triage.rhai ISSUES.csv SCHEMA.json OUT.csv"); exit(2); }
let issues = csv::read(args()[0]);
let schema = json::read(args()[1]);
let voters = 3;

let tasks = [];
for issue in issues { tasks.pad(tasks.len() + voters, text::fill("Triage this issue.\n\n$title\n\n$body", issue)); }
let triager = agent(#{ prompt: "You triage a project's issues.", tools: [] });
let answers = flow::parallel(tasks, 8, |task| triager.start(task, #{ schema: schema }));

let rows = [];
for (issue, at) in issues {
    let winner = flow::vote(answers.extract(at * voters, voters));
    rows.push(issue + (winner.data ?? #{}) + #{ votes: winner.votes, error: winner.error });
}
csv::write(args()[2], rows, ["id", "title"] + schema.properties.keys() + ["votes", "error"]);

let failed = rows.filter(|row| row.votes == 0).len();
print(`${rows.len() - failed} of ${rows.len()} issues are triaged in ${args()[2]}.`);
if failed > 0 { exit(1); }
