//! Shows a desktop notification when a turn ends, or waits for you.

/// @events approval_request question result
fn on_event(event) {
    if event.type == "result" && event.subagent { return; }
    let text = if event.type == "result" { `The turn ended: ${event.status}` } else { "Waiting for you" };
    exec(["notify-send", "rhagent", text], #{ confine: false });
}
