//! What the mode `sandbox` grants. Override a function in `scripts/std/sandbox.rhai` in your home.

import "std/permissions" as permissions;
import "std/shell" as shell;

/// The mode's decision on a call.
/// @param request: Request The call.
/// @returns Decision Or `()` to leave it to the policy.
fn decide(request) {
    if request.path != () { return if !permissions::writes_protected(request) { allow() }; }
    if request.tool == "request_sandbox_access" { return fault_in(request.args); }
    // With no sandbox, commands are the policy's to judge.
    let effects = request.effects;
    if effects.confinable == "no" || sandbox_problem() != () { return; }
    // This lets the text through only if the process is in the sandbox.
    if effects.input != () { return confine(#{}); }
    if request.read_only { return; }

    let command = effects.command ?? "";
    if request.tool == "run_shell" && run_state.get("unconfined") == command { return allow(); }
    // A command that cannot write needs no snapshot. If it turns out to try, it is run again.
    let only_looks = effects.confinable == "read-only" && !request.blocked && only_looks(command);
    let rules = permissions();
    confine(#{
        write: if only_looks { [] } else { [request.root] + rules.write_roots + (conversation_state.get("folder") ?? []) },
        hosts: rules.allow_hosts + (conversation_state.get("host") ?? []),
        caches: caches(),
    })
}

/// Folders that tools fill as they work. In the sandbox their changes last for the conversation, and reach nothing else.
/// @returns map Each one's usual place, by the environment variable that can name another.
fn caches() {
    #{ XDG_CACHE_HOME: "~/.cache", CARGO_HOME: "~/.cargo", npm_config_cache: "~/.npm", GOMODCACHE: "~/go/pkg/mod" }
}

/// Carries out a request that the user has approved.
/// @param host: string Or `()`.
/// @param folder: string Or `()`.
/// @param command: string Or `()`.
/// @returns string What the model is told.
fn grant(host, folder, command) {
    if (command ?? "") == "" {
        let is_host = (host ?? "") != "";
        let value = if is_host { host } else { folder };
        conversation_state.update(if is_host { "host" } else { "folder" }, |all| (all ?? []) + [value]);
        return if is_host { "Granted. Run the command again." } else { "Granted for commands: write there with run_shell." };
    }
    run_state.set("unconfined", command);
    let ran;
    try { ran = tool("run_shell").run(#{ command: command }); } catch (error) { run_state.remove("unconfined"); throw error; }
    run_state.remove("unconfined");
    `${ran.output}[exit code ${ran.code}]`
}

// Refuses a request that would mislead the user, or could not work.
private fn fault_in(args) {
    let given = ["host", "folder", "command"].filter(|name| (args[name] ?? "") != "");
    if given.len() != 1 { return deny("give just one of host, folder and command"); }
    if given[0] == "host" {
        try { confine(#{ hosts: [args.host] }); } catch { return deny("give a host's name, with no scheme or path"); }
    } else if given[0] == "folder" {
        let folder = args.folder;
        let real = real_path(folder) ?? folder;
        if !real.starts_with("/") || ".." in real { return deny("give the folder's absolute path"); }
        if real + "/" != folder + "/" && real + "/" != folder { return deny(`ask for it by its real path, ${real}`); }
        if permissions::is_protected(real) || ".git" in real.split("/") {
            return deny("that folder stays protected; ask for the command instead");
        }
    }
    return;
}

// An interpreter's program could do half its work before it is refused, and a refusal must not be thrown away.
private fn only_looks(command) {
    "2>" !in command && "&>" !in command && !shell::interpreters().some(|name| name in command) && shell::only_reads(command)
}
