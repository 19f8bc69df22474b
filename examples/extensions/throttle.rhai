//! A rate limit on model requests, over all your runs and processes.
//!
//! `requests_a_minute` under [script] in config.toml sets it.

fn on_step(step) {
    let gap = 60.0 / (config().script.requests_a_minute ?? 30);
    // Each request books the next free moment. `update` is atomic, so no two get the same.
    let moment = 0.0;
    state.update("next", |next| {
        moment = max(next ?? 0.0, clock());
        moment + gap
    });
    sleep(max(moment - clock(), 0.0));
}
