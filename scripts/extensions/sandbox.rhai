//! The mode `sandbox`: the agent works freely, and the kernel holds its commands to the project.

/// Edits and commands do not ask, and the kernel keeps them in the project
fn mode_sandbox(request) {
    import "std/sandbox" as sandbox;
    sandbox::decide(request)
}

fn on_start(run) {
    if run.mode != "sandbox" || sandbox_problem() == () || conversation_state.get("warned") != () { return; }
    conversation_state.set("warned", true);
    log("warning", `there is no sandbox here, so commands ask as in auto-edit: ${sandbox_problem()}`);
}

/// Commands run in a sandbox: they write only in the project and a private /tmp, never to .git, and reach only approved hosts.
/// Empty folders such as .env and .claude at the project's top are its placeholders.
/// Ask the user for the one thing that a task needs beyond that. Give just one of host, folder and command.
/// @tool
/// @runs command
/// @param host: string? To reach from now on: pypi.org, or localhost:5432 for a server of the user's.
/// @param folder: string? An absolute path, for commands to write in from now on.
/// @param command: string? To run now, once, unconfined. Git needs this to change anything: `git add -A && git commit`.
fn request_sandbox_access(host, folder, command) {
    import "std/sandbox" as sandbox;
    sandbox::grant(host, folder, command)
}

// The hosts and folders that were granted in this conversation, for /permissions.
fn granted() {
    let all = [];
    for kind in ["host", "folder"] {
        for value in conversation_state.get(kind) ?? [] { all.push([kind, value]); }
    }
    all
}

fn revoke(kind, value) { conversation_state.update(kind, |all| all.filter(|it| it != value)); }
