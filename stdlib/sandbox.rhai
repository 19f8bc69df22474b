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
    let granted = #{};
    for kind in conversation_state.keys() { granted[kind] = conversation_state.get(kind); }
    let grant = usual_grant(request.root, granted);
    if only_looks {
        grant.write = [];
    } else if run_state.get("git") == command {
        grant.git = "write";
    } else if "git" in command && shell::changes_repository(command) {
        grant.git = if permissions::allows(request) { "write" } else { "ask" };
    }
    confine(grant)
}

/// What a program may do that a script starts with `exec`, in the sandbox mode or in a workspace.
/// @param facts: map Whether it is in a `workspace`, and what the conversation has been `granted`, by kind.
/// @returns map A grant, as for `confine`.
fn for_exec(facts) {
    // A workspace's repository is thrown away with it.
    usual_grant(project_root(), facts.granted) + #{ git: if facts.workspace { "write" } else { "read" } }
}

private fn usual_grant(root, granted) {
    let rules = permissions();
    #{
        write: [root] + rules.write_roots + (granted.folder ?? []), hosts: rules.allow_hosts + (granted.host ?? []),
        read: granted.file ?? [], env: granted.variable ?? [], caches: caches(),
    }
}

/// The hosts that one answer covers.
/// @param host: string The one that a command wants.
/// @returns [string] All those of its package registry, or just that one.
fn hosts_with(host) {
    let registries = [
        ["pypi.org", "files.pythonhosted.org"],
        ["registry.npmjs.org", "registry.yarnpkg.com"],
        ["index.crates.io", "static.crates.io"],
        ["proxy.golang.org", "sum.golang.org"],
        ["rubygems.org", "index.rubygems.org"],
        ["repo.maven.apache.org", "repo1.maven.org"],
        ["conda.anaconda.org", "repo.anaconda.com"],
        ["repo.packagist.org", "packagist.org"],
        ["github.com", "codeload.github.com", "objects.githubusercontent.com", "release-assets.githubusercontent.com"],
    ];
    for hosts in registries { if host in hosts { return hosts; } }
    [host]
}

/// What a call of `request_sandbox_access` asks for.
/// @param args: map Its arguments.
/// @returns map Its `kind`, its `values`, and the `question` for the user. `()` unless it names just one thing.
fn asked(args) {
    let questions = #{
        host: "Let commands reach this host?", folder: "Let commands write in this folder?",
        file: "Let commands read this hidden file?", variable: "Give commands this secret variable?",
        git: "Let this command change the repository? It stays in the sandbox.", command: "Run this outside the sandbox?",
    };
    let given = questions.keys().filter(|kind| (args[kind] ?? "") != "");
    if given.len() != 1 { return; }
    let kind = given[0];
    let values = if kind == "host" { hosts_with(args.host) } else { [args[kind]] };
    #{ kind: kind, values: values, question: if values.len() > 1 { "Let commands reach these hosts?" } else { questions[kind] } }
}

/// Folders that tools fill as they work. What a sandboxed command writes there reaches no program outside.
/// @returns map Each one's usual place, by the environment variable that can name another.
fn caches() {
    #{ XDG_CACHE_HOME: "~/.cache", CARGO_HOME: "~/.cargo", npm_config_cache: "~/.npm", GOMODCACHE: "~/go/pkg/mod" }
}

/// Carries out a request that the user has approved.
/// @param args: map The arguments of `request_sandbox_access`.
/// @returns any What is `granted`, or for a command, its output.
fn grant(args) {
    let wanted = asked(args);
    if wanted.kind == "git" {
        run_state.set("git", args.git);
    } else if wanted.kind != "command" {
        conversation_state.update(wanted.kind, |all| (all ?? []).filter(|it| it !in wanted.values) + wanted.values);
    } else {
        run_state.set("unconfined", args.command);
        let ran;
        try { ran = tool("run_shell").run(#{ command: args.command }); } catch (error) { run_state.remove("unconfined"); throw error; }
        run_state.remove("unconfined");
        return `${ran.output}[exit code ${ran.code}]`;
    }
    #{ granted: wanted.values, to: "commands from now on" }
}

// Refuses a request that would mislead the user, or could not work.
private fn fault_in(args) {
    let kind = asked(args)?.kind;
    if kind == () { return deny("give just one of host, folder, file, variable, git and command"); }
    if kind == "file" && (args.file[0] !in ['/', '~'] || ".." in args.file) { return deny("give the file's absolute path"); }
    if kind == "host" {
        try { confine(#{ hosts: [args.host] }); } catch { return deny("give a host's name, with no scheme or path"); }
    } else if kind == "folder" {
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
