#!/usr/bin/env rhagent
//! Tries a fix three ways at once, and applies the smallest that passes the tests.
//!
//!     rhagent --mode sandbox best-of-three.rhai cargo test

if args().is_empty() { throw "give the command that runs the tests"; }
let task = `The command "${args().join(" ")}" fails. Fix the code, and leave the tests as they are.`;
let tries = [workspace(), workspace(), workspace()];
wait_all(tries.map(|it| agent("general").start(task, #{ workspace: it })));

let best = ();
for it in tries {
    if it.exec(args()).code != 0 { continue; }
    let patch = it.diff();
    if best == () || patch.len() < best.patch.len() { best = #{ copy: it, patch: patch }; }
}
if best == () { log("error", "no try passes"); exit(1); }
print(best.patch);
best.copy.apply();
