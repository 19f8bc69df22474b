//! Sends easy steps to a cheap model, and goes on with another when a provider is down.
//!
//! It uses the names `cheap` and `spare`, which go under [aliases] in config.toml.

/// What was only looked up is easy to go on from.
fn on_result(request, output) {
    run_state.set("easy", request.tool in ["list_files", "search"]);
}

fn on_step(step) {
    if run_state.get("easy") == true { step.model = "cheap"; }
}

fn on_model_error(failure) {
    if failure.kind != "rejected" { "spare" }
}
