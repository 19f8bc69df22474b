//! Gives the model a folder's own AGENTS.md, once, when it first reads or edits a file there, or names one in a command.

fn on_result(request, output) {
    let named = request.path ?? switch request.tool { "read_file" => request.args.path, "run_shell" => request.args.command, _ => "" };
    // Most calls name no other folder.
    if "/" !in named || request.is_error { return; }
    let paths = if request.tool == "run_shell" { named.find_all("[A-Za-z0-9_.-]*/[A-Za-z0-9_./-]+").extract(0, 20) } else { [named] };
    for path in paths {
        if request.path == () && path[0] !in ['/', '~'] { path = `${request.cwd}/${path}`; }
        output += new_instructions(request, real_path(path) ?? "");
    }
    output
}

private fn new_instructions(request, file) {
    let text = "";
    if !file.starts_with(request.root + "/") { return text; }
    // A subagent has its own history, so it needs its own copy.
    let seen = if request.subagent { run_state } else { conversation_state };
    let folder = request.root;
    let parts = file.sub_string(folder.len() + 1).split("/");
    parts.pop();
    for part in parts {
        folder += "/" + part;
        // Those from the project's top down to the working folder are in the system prompt.
        if (request.cwd + "/").starts_with(folder + "/") { continue; }
        let found = instructions_in(folder, request.root);
        if found == () || seen.get(found) != () { continue; }
        seen.set(found, true);
        if found == file { continue; }
        try {
            text += `${"\n\n"}[Instructions for this folder, from ${found}]${"\n"}${read_text(found).trim()}`;
        } catch (error) {
            log(`a folder's instructions were left out: ${error}`);
        }
    }
    text
}

/// A summary drops them, so they are given again.
fn on_compact(older) {
    let seen = if older.subagent { run_state } else { conversation_state };
    for file in seen.keys() { seen.remove(file); }
}

private fn instructions_in(folder, root) {
    let file = real_path(folder + "/AGENTS.md") ?? real_path(folder + "/CLAUDE.md");
    // A link must not bring in a file from elsewhere, or one that is no such document.
    if file != () && file.starts_with(root + "/") && file.ends_with(".md") { file }
}
