//! Hides old tool results from the model in large steps, so that requests stay small and summaries come later.
//! @when script.pruning
//!
//! The stored conversation keeps them. These are the sizes, unless config.toml says otherwise or the window is small:
//!
//!     [script.pruning]
//!     keep_tokens = 16000    # the newest results, which always stay
//!     step_tokens = 24000    # how much goes at once, since each step makes the provider's cache miss

const BYTES_A_TOKEN = 4;

fn on_step(step) {
    if step.tokens < min(2000, step.window / 20) { return; }
    let settings = config().script.pruning;
    let keep = (settings?.keep_tokens ?? min(16000, step.window / 6)) * global::BYTES_A_TOKEN;
    let stride = max(settings?.step_tokens ?? min(24000, step.window / 4), 1) * global::BYTES_A_TOKEN;

    let messages = step.messages;
    let results = [];
    let total = 0;
    let last_reply = 0;
    for (message, at) in messages {
        if message.role == "assistant" { last_reply = at; }
        if message.role != "tool" || message.text.bytes < 400 || must_stay(message) { continue; }
        total += message.text.bytes;
        results.push(#{ at: at, end: total });
    }
    // Counted from the start, so that the line moves only when a whole step has been added.
    let line = (total - keep) / stride * stride;
    if line <= 0 { return; }
    for result in results {
        // The model has yet to see what came after its last reply.
        if result.end > line || result.at > last_reply { break; }
        messages[result.at].text = "[An old result, hidden to save room. Look again if you need it.]";
    }
    step.messages = messages;
}

/// Whether a result holds instructions or answers, which the model could not simply look up again.
fn must_stay(result) { result.tool in ["read_skill", "ask_user", "run_agent"] || "[Instructions for this folder" in result.text }
