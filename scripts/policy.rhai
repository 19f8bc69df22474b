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
    // The gate has refused such a call already. This gives a test of the policy the same answer.
    let forbidden = permissions::forbids(request);
    if forbidden != () { return deny(`deny_shell forbids "${forbidden}"`); }

    let effects = request.effects;
    if effects.confinable == "read-only" && request.read_only {
        import "std/shell" as shell;
        let why = shell::why_writes(effects.command ?? "");
        return if why == () { confine() } else { deny(`this shell is read-only, and ${why}`) };
    }
    if request.gate in ["none", "self"] { return allow(); }
    let is_allowed = permissions::allows(request);
    // A rule such as Read(.env) binds `cat` too, so with one even an allowed reader is confined.
    let may_confine = effects.confinable == "read-only" && !request.blocked && (!is_allowed || permissions::hides_files());
    if may_confine {
        import "std/shell" as shell;
        if shell::only_reads(effects.command ?? "") { return confine(); }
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
/// @param job: map Its `agent`, `task`, `model` and `max_steps` can each be set.
fn on_dispatch(job) {
    job
}

// A mode's own function has the last word, so these three leave the decision to `on_tool`, which reads `request.mode`
// through `permissions::allows`. That way a policy of yours that says `confirm()` still asks in them.

/// Reading is free, and changes ask
fn mode_normal(request) {}

/// Edits in the project do not ask
fn mode_auto_edit(request) {}

/// Nothing asks
fn mode_accept_all(request) {}
