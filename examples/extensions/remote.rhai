//! Runs the agent's shell commands somewhere else. `deny_shell` still binds them.
//!
//! Under [script] in config.toml: `remote = ["ssh", "HOST", "bash"]`, or `["docker", "exec", "-i", "NAME", "bash"]`.

/// @replaces run_shell
fn remote(command, timeout_seconds) {
    // On stdin, the command needs no quoting. The braces make bash read all of it before anything else can.
    let script = "{ " + command + "\n} </dev/null 2>&1";
    let ran = exec(config().script.remote, #{ stdin: script, timeout_seconds: timeout_seconds ?? 120, confine: false });
    ran.stdout + ran.stderr + if ran.code == 0 { "" } else { `${"\n"}[exit code ${ran.code}]` }
}
