//! Notices the same call with the same result, again and again. It tells the model, and then ends the run.

/// How often before the model is told, and before the run ends.
fn limits() { #{ tell: 4, stop: 8 } }

fn on_result(request, output) {
    run_state.set("had result", true);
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
    output + hint(times)
}

fn on_step(step) {
    let stuck = run_state.get("stuck");
    if stuck != () { return stop(stuck); }
    if step.number == 1 || run_state.get("had result") != () { run_state.remove("had result"); return; }
    // No call got as far as `on_result`: each was malformed, unknown or denied.
    let messages = step.messages.extract(-2 * limits().stop);
    let last = messages[-1];
    let times = messages.filter(|it| it.role == "tool" && it.text == last.text).len();
    if last.role != "tool" || times < limits().tell { return; }
    if times >= limits().stop { return stop(`the model's call was refused ${times} times, with: ${last.text.shorten(200)}`); }
    let all = step.messages;
    all[-1].text += hint(times);
    step.messages = all;
}

private fn hint(times) {
    `${"\n\n"}[This same call has now given this same result ${times} times. Try something else, or say what stops you.]`
}
