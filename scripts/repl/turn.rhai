//! One turn of the conversation.

import "repl/look" as look;
import "repl/session" as session;

/// Sends `text` and shows all that comes of it. `options` are those of `Chat.send`. Gives the result.
fn take(repl, text, options) {
    if look::model_now(repl) == () && !repl.plain {
        import "repl/models" as models;
        models::welcome(repl);
        if look::model_now(repl) == () { repl.draft = text; return; }
    }
    // For whoever resumes it. A mode is never restored unasked, since it may allow more than they expect.
    if conversation_state.get("mode") != repl.mode { conversation_state.set("mode", repl.mode); }
    let chat = repl.chat;
    follow(repl, chat.send(text, #{ agent: repl.agent, model: repl.model } + options))
}

/// Takes the turn that an extension's message begins, unless that must wait for the user.
fn take_woken(repl) {
    if look::model_now(repl) == () { return false; }
    let chat = repl.chat;
    let job = chat.wake_up(#{ agent: repl.agent, model: repl.model });
    if job != () { follow(repl, job); }
    job != ()
}

/// Adds a line to the running turn, if it is a plain message and the turn can still take it.
fn steer(repl, line) {
    import "repl/input" as input;
    let chat = repl.chat;
    line.replace("\\\n", "\n");
    if repl.began == () || !input::is_plain_message(line) || !chat.steer(line) { return false; }
    repl.steering = (repl.steering ?? []) + [line];
    true
}

/// Shows a job's events as they come, and gives its result.
fn follow(repl, job) {
    repl.began = timestamp();
    repl.main_run = ();
    repl.calls = [];
    let result = ();
    for event in job {
        if repl.main_run == () { repl.main_run = event.run; }
        run_hook("on_event", event);
        result = event;
    }
    repl.began = ();
    status(());
    session::measure(repl);
    result
}
