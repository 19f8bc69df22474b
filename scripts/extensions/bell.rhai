//! Rings the terminal's bell when a long turn ends, or waits for you.
//!
//! `bell_seconds` under [script] in config.toml says what is long. It is 15 unless you set it.

/// @events approval_request question result
fn on_event(event) {
    if !event.interactive || (event.subagent && event.type == "result") || event.status == "interrupted" { return; }
    if !event.subagent && event.seconds < (config().script.bell_seconds ?? 15) { return; }
    notify(if event.type == "result" { "The turn has ended." } else { "Waiting for you." });
}
