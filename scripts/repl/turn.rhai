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
    let result = follow(repl, chat.send(text, #{ agent: repl.agent, model: repl.model } + options));
    while result.stop_reason == "max_steps" && wants_more(repl) {
        result = follow(repl, chat.send("Go on where you stopped.", #{ agent: repl.agent, model: repl.model }));
    }
    result
}

/// Takes the turn that an extension's message begins, unless that must wait for the user.
fn take_woken(repl) {
    if look::model_now(repl) == () { return false; }
    let chat = repl.chat;
    let job = chat.wake_up(#{ agent: repl.agent, model: repl.model });
    if job != () { follow(repl, job); }
    job != ()
}

private fn wants_more(repl) {
    import "repl/dialog" as dialog;
    if repl.plain || repl.in_editor || !repl.queued.is_empty() || repl.draft != "" { return false; }
    dialog::heading("Go on for as many steps again?", ());
    dialog::yes_or_no(repl, true) == true
}

/// The commands that need not wait for a turn to end.
fn immediate() {
    ["/apropos", "/cost", "/diff", "/doc", "/effort", "/help", "/last", "/mode", "/model", "/permissions", "/ps", "/runs",
     "/theme", "/todo", "/tools"]
}

/// Adds a plain message to the running turn, if that can still take it, or runs a command that need not wait.
fn steer(repl, line) {
    import "repl/input" as input;
    let chat = repl.chat;
    line.replace("\\\n", "\n");
    let command = if line.starts_with("/") && repl.began != () { input::meant(line.split()[0]) };
    if command?.value in immediate() && !command.is_skill {
        show("");
        show(paint(line, "typed"), #{ lead: paint("❯ ", "bold accent") });
        repl.in_list = false;
        run_hook("on_line", line);
        return true;
    }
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
