//! A team's rules, laid over the shipped policy.

import "builtin/policy" as base;

/// No file tool changes a frozen file, and nothing is fetched from the web unless a person is there.
fn on_tool(request) {
    if request.path != () && config().script.frozen.some(|glob| request.path.matches_glob(glob)) {
        return deny(`${request.path} is frozen; say what should change in it instead`);
    }
    if request.tool == "web_fetch" && !request.interactive { return deny("unattended runs stay off the web"); }
    base::on_tool(request)
}

/// Customer numbers never reach the model in a tool's result.
fn on_result(request, output) {
    for number in output.find_all("\\bCUST-\\d{6}\\b") { output.replace(number, "[customer]"); }
    output
}

/// A subagent gets at most 20 steps.
fn on_dispatch(job) {
    job.max_steps = 20;
    job
}
