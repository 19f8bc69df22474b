//! Commits the files that the file tools changed, after each turn that ends well.

fn on_result(request, output) {
    if request.path != () && !request.is_error { conversation_state.set(request.path, true); }
}

fn on_end(run) {
    let files = conversation_state.keys().filter(|path| !path.starts_with("/"));
    if run.subagent || run.status != "ok" || files.is_empty() { return; }
    for path in files { conversation_state.remove(path); }
    let literally = #{ env: #{ GIT_LITERAL_PATHSPECS: "1" } };
    exec(["git", "add", "--"] + files, literally);
    let committed = exec(["git", "commit", "--message", run.text.split("\n")[0].shorten(70), "--"] + files, literally);
    if committed.code != 0 { log("warning", "nothing was committed: " + committed.stderr + committed.stdout); }
}
