#!/usr/bin/env rhagent
//! Reviews each changed file side by side, and prints one merged report.
//!
//!     review.rhai [BASE [FINDINGS.json]]

import "std/files" as files;
import "std/flow" as flow;
import "std/git" as git;
import "std/json" as json;
import "std/text" as text;
import "std/toml" as toml;

let base = args().get(0) ?? "HEAD";
let settings = toml::read_over("review.toml", #{ jobs: 8, files: ["!**/*.lock"], guides: ["CONTRIBUTING.md"] });
let changed = files::select(git::changed_files(base), settings.files);
if changed.is_empty() { log(`Nothing to review has changed since ${base}.`); exit(); }

let finding = #{
    type: "object",
    properties: #{ line: #{ type: "integer" }, problem: #{ type: "string" } },
    required: ["line", "problem"],
};
let guides = files::quote(files::find(settings.guides));
let reviews = flow::parallel(changed, settings.jobs, |path| {
    let task = text::fill(`
        Review this change to $path. List only real defects, and none if there are none.

        $diff

        $guides
    `, #{ path: path, diff: text::fence(git::diff(base, path)), guides: guides });
    agent("explore").start(task, #{ schema: #{ type: "array", items: finding } })
});

let findings = [];
let missed = [];
for (review, at) in reviews {
    if review.status != "ok" { missed.push(`${changed[at]} was not reviewed: ${review.error}`); continue; }
    for found in review.data { findings.push(found + #{ path: changed[at] }); }
}
if args().len() > 1 { json::write(args()[1], findings); }

if findings.is_empty() {
    print(`No findings in ${changed.len() - missed.len()} of ${changed.len()} files.`);
} else {
    let editor = agent(#{ prompt: "Merge these findings into a short report, worst first, each with path:line.", tools: [] });
    let report = flow::retry(2, || editor.run(to_json(findings)));
    print(if report.status == "ok" { report.text } else { to_pretty_json(findings) });
}
for line in missed { log("error", line); }
if !missed.is_empty() { exit(1); }
