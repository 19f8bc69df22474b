//! What agents may do without asking.
//!
//! Override any function in your home's scripts/policy.rhai, and reach this version with
//! `import "builtin/policy" as base;`. No policy can give a read-only agent a write or an unconfined shell.
//! `std/shell` is large, so it is imported only where a command must be judged.

import "std/permissions" as permissions;

/// Decide whether a tool call runs, asks first, runs read-only, or is refused.
/// @param request: Request The call.
/// @returns Decision `allow()`, `confirm()`, `confine()` or `deny(reason)`.
fn on_tool(request) {
    let forbidden = permissions::forbids(request);
    if forbidden != () { return deny(`deny_shell forbids "${forbidden}"`); }

    if request.tool == "run_shell" && request.read_only {
        import "std/shell" as shell;
        let why = shell::why_writes(request.args.command);
        return if why == () { confine() } else { deny(`this shell is read-only, and ${why}`) };
    }
    if request.gate in ["none", "self"] { return allow(); }
    let is_allowed = permissions::allows(request);
    // A rule such as Read(.env) binds `cat` too, so with one even an allowed reader is confined.
    let may_confine = request.tool == "run_shell" && !request.blocked && (!is_allowed || permissions::hides_files());
    if may_confine {
        import "std/shell" as shell;
        if shell::only_reads(request.args.command) { return confine(); }
    }
    if is_allowed { return allow(); }
    confirm()
}

/// Give the text that the model sees for a call's result.
/// @param request: Request The call.
/// @param output: string Its result, already capped and with known keys masked.
/// @returns string The text for the model.
fn on_result(request, output) {
    output
}

/// Let a task go to a subagent, changed or not, or refuse it with `deny(reason)`.
/// @param job: Dispatch Its `agent`, `task`, `model` and `max_steps` can each be set.
fn on_dispatch(job) {
    job
}
