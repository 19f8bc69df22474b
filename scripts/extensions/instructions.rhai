//! Gives the model a folder's own AGENTS.md and the rules for a path, once, when it first reads, edits or names a file there.

fn on_result(request, output) {
    let named = request.path ?? switch request.tool { "read_file" => request.args.path, "run_shell" => request.args.command, _ => "" };
    let is_command = request.tool == "run_shell";
    if named == "" || request.is_error || (is_command && "/" !in named) { return; }
    for path in if is_command { named.find_all("[A-Za-z0-9_.-]*/[A-Za-z0-9_./-]+").extract(0, 20) } else { [named] } {
        if request.path == () && path[0] !in ['/', '~'] { path = `${request.cwd}/${path}`; }
        for found in instructions_for(path) {
            if seen_by(request).get(found.path) != () { continue; }
            seen_by(request).set(found.path, true);
            if found.error != () { log(`a folder's instructions were left out: ${found.error}`); continue; }
            if real_path(found.path) == real_path(path) { continue; }
            output += `${"\n\n"}[Instructions for this folder, from ${found.path}]${"\n"}${found.text}`;
        }
    }
    output
}

/// A summary drops them, so they are given again.
fn on_compact(older) {
    let seen = seen_by(older);
    for file in seen.keys() { seen.remove(file); }
}

// A subagent has its own history, so it needs its own copy.
private fn seen_by(run) { if run.subagent { run_state } else { conversation_state } }
