#!/usr/bin/env rhagent
//! Changes many files side by side, each in a workspace of its own, and merges them one by one.
//!
//!     rhagent --mode sandbox script run --journal migrate.jsonl migrate.rhai 'src/**/*.py' "Add type hints"

if args().len() != 2 { throw "give a glob, and what to do to each file"; }
// The agents may add files that match, and a second run must not take those for more work.
let files = once("files", || glob(args()[0]));
let failures = 0;
while !files.is_empty() {
    let round = [];
    for file in files.drain(0, 8) {
        let copy = workspace();
        round.push(#{ file: file, copy: copy, job: agent("general").start(`${args()[1]} in ${file}`, #{ workspace: copy }) });
    }
    for it in round {
        try {
            if it.job.status != "ok" { throw it.job.error ?? it.job.status; }
            it.copy.apply();
            print(`done: ${it.file}`);
        } catch (error) {
            failures += 1;
            print(`failed: ${it.file}: ${error}`);
        }
        it.copy.discard();
    }
}
if failures > 0 { exit(1); }
