#!/usr/bin/env rhagent
//! Lets an agent edit until a test command passes. The script runs the tests, so the agent's word is not taken for it.
//!
//!     fix.rhai --mode auto-edit cargo test

import "std/flow" as flow;
import "std/text" as text;

/// The end of the tests' output, or `()` if they pass.
fn failure() {
    let ran = exec(args(), #{ timeout_seconds: 600 });
    if ran.code != 0 { text::fence(text::tail(ran.stdout + ran.stderr, 200)) }
}

if args().is_empty() { log("usage: fix.rhai TEST-COMMAND..."); exit(2); }
let first = failure();
if first == () { print("The tests already pass."); exit(); }

let chat = agent("general").chat();
let attempt = |latest| {
    let turn = chat.send(`"${args().join(" ")}" fails. Fix the code, not the tests.` + "\n\n" + (latest ?? first)).wait();
    if turn.status == "failed" { throw turn.error; }
    turn.text
};
let ended = flow::revise(5, attempt, |account| failure());

print(ended.draft);
print(`The tests ${if ended.accepted { "pass" } else { "still fail" }} after round ${ended.rounds}.`);
if !ended.accepted { exit(1); }
