//! Ctrl+Y has the agent explain its last change.

fn key_bindings(repl) { #{ "ctrl+y": "/why" } }

/// Have the agent explain its last change
fn cmd_why(repl, rest) { queue("Explain your last change in three sentences."); }
