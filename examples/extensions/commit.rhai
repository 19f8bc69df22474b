//! Commits the files that the file tools changed, after each turn that ends well.

fn on_result(request, output) {
    if request.path != () && !request.is_error { conversation_state.set(request.path, true); }
}

fn on_end(run) {
    let files = conversation_state.keys().filter(|path| !path.starts_with("/"));
    if run.subagent || run.status != "ok" || files.is_empty() { return; }
    for path in files { conversation_state.remove(path); }
    // Git must write its folder, so it runs unconfined. Its hooks are left out, since they may run what the agent wrote.
    let git = ["git", "--literal-pathspecs", "-c", "core.hooksPath=/dev/null"];
    exec(git + ["add", "--"] + files, #{ confine: false });
    let committed = exec(git + ["commit", "--message", run.text.split("\n")[0].shorten(70), "--"] + files, #{ confine: false });
    if committed.code != 0 { log("warning", "nothing was committed: " + committed.stderr + committed.stdout); }
}
