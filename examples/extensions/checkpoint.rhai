//! Notes the state of git's tracked files before each turn, so that /restore can take back what commands did too.

fn on_start(run) {
    if run.subagent { return; }
    // This makes a commit of the working tree, and changes neither the index nor the list of stashes.
    let commit = exec(["git", "-c", "core.hooksPath=/dev/null", "stash", "create"], #{ confine: false }).stdout.trim();
    if commit == "" { commit = exec(["git", "rev-parse", "--verify", "--quiet", "HEAD"]).stdout.trim(); }
    if commit != "" { conversation_state.set("commit", commit); }
}

/// Put the tracked files back as they were before the last turn
fn cmd_restore(repl, rest) {
    let commit = conversation_state.get("commit");
    if commit == () { return "There is no checkpoint."; }
    if ask("Every change to a tracked file since then is lost, yours too.", ["Keep them", "Restore"]) != "Restore" { return; }
    let restored = exec(["git", "-c", "core.hooksPath=/dev/null", "restore", "--source", commit, "--", ":/"], #{ confine: false });
    if restored.code == 0 { "Restored." } else { restored.stderr }
}
