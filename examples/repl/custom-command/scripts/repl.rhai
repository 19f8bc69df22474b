//! Adds /review, with its entry in /help, its completion and a key.

import "builtin/repl" as base;
import "repl/turn" as turn;

/// Review the changes since a commit: /review [REF]
fn cmd_review(repl, rest) {
    let since = if rest == "" { "HEAD" } else { rest };
    let diff = exec(["git", "diff", "--end-of-options", since, "--"]);
    if diff.code != 0 { throw diff.stderr; }
    if diff.stdout == "" { return print(`Nothing has changed since ${since}.`); }
    let task = "Review this diff. Name bugs first, each with its line.\n\n" + diff.stdout;
    turn::take(repl, task, #{ tools: "read-only" });
}

fn complete(repl, before) {
    if !before.starts_with("/review ") { return base::complete(repl, before); }
    let start = before.split(" ").pop();
    let branches = exec(["git", "branch", "--format=%(refname:short)"]).stdout.find_all("\\S+");
    branches.filter(|branch| branch.starts_with(start))
}

fn key_bindings(repl) { base::key_bindings(repl) + #{ "f2": "/review" } }
