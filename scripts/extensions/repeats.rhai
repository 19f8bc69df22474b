//! Notices the same call with the same result, again and again. It tells the model, and then ends the run.

/// How often before the model is told, and before the run ends.
fn limits() { #{ tell: 4, stop: 8 } }

fn on_result(request, output) {
    // Asking again is how these are used.
    if request.tool in ["check_process", "send_input"] { return; }
    let this_call = fingerprint([request.tool, request.args, output]);
    // The latest calls, so that going round between two or three counts too.
    let recent = run_state.get("recent") ?? "";
    let is_new = this_call !in recent;
    // A change that is new may well be progress, even if the tests fail as before.
    if is_new && request.path != () && !request.is_error { recent = ""; }
    run_state.set("recent", `${recent.sub_string(-400)} ${this_call}`);
    if is_new { return; }

    let times = recent.split(this_call).len();
    if times < limits().tell { return; }
    if times >= limits().stop { run_state.set("stuck", `the model made the same ${request.tool} call ${times} times, with the same result`); }
    output + `${"\n\n"}[This same call has now given this same result ${times} times. Try something else, or say what stops you.]`
}

fn on_step(step) {
    let stuck = run_state.get("stuck");
    if stuck != () { stop(stuck) }
}
