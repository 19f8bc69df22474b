//! Leaves old tool results out of each request. The stored history keeps them.
//!
//! A changed message makes the provider's cache miss from there on, so they go ten at a time.

fn on_step(step) {
    let messages = step.messages;
    let results = messages.filter(|it| it.role == "tool");
    let old = (results.len() - 5) / 10 * 10;
    if old <= 0 { return; }
    for result in results.extract(0, old) { messages[result.index].text = "[an old result, left out]"; }
    step.messages = messages;
}
