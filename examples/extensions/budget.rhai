//! Stops at a daily spending limit, over all your runs and processes.
//!
//! `daily_dollars` under [script] in config.toml sets it. A model with no known price counts as free.

/// @events step
fn on_event(event) {
    state.update(today(), |spent| (spent ?? 0.0) + (event.cost ?? 0.0));
}

fn on_step(step) {
    let most = config().script.daily_dollars ?? 10;
    if (state.get(today()) ?? 0.0) >= most { stop(`today's limit of $${most} is spent`) }
}

private fn today() { now().sub_string(0, 10) }
