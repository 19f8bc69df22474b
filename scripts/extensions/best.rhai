//! /best: tries a task several ways at once, and applies the one that you choose.

/// Try a task N times side by side, and keep the best: /best N TASK
fn cmd_best(repl, rest) { import "repl/best" as best; best::attempt(repl, rest); }
