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

/// Ask the user for one thing that the sandbox has blocked. New hosts and `git commit` ask by themselves: just run the command.
/// @tool
/// @runs command
/// @param host: string? To reach: pypi.org, or localhost:5432.
/// @param folder: string? An absolute path, for commands to write in.
/// @param file: string? A hidden credential, for commands to read.
/// @param variable: string? A withheld environment variable.
/// @param git: string? A command that you will run next, and that commits indirectly.
/// @param command: string? To run now, once, unconfined: to sign, push, rebase or use Docker.
/// @param reason: string? Why, for the user.
fn request_sandbox_access(host, folder, file, variable, git, command, reason) {
    import "std/sandbox" as sandbox;
    sandbox::grant(#{ host: host, folder: folder, file: file, variable: variable, git: git, command: command })
}

// What was granted in this conversation, for /permissions.
fn granted() {
    let all = [];
    for kind in ["host", "folder", "file", "variable"] {
        for value in conversation_state.get(kind) ?? [] { all.push([kind, value]); }
    }
    all
}

fn revoke(kind, value) { conversation_state.update(kind, |all| all.filter(|it| it != value)); }
