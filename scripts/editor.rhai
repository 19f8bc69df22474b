//! What an editor is shown and asked under `rhagent acp`. Commands, skills and "always" are the REPL's own.
//!
//! Override any function in your home's scripts/editor.rhai, and reach this version with
//! `import "builtin/editor" as base;`. The maps are those of the Agent Client Protocol.

import "editor/dialogs" as dialogs;
import "editor/events" as events;
import "editor/settings" as settings;
import "repl/look" as look;

/// Opens the conversation, and gives the answer to `session/new`, `session/load` or `session/resume`.
/// @param request: map With `replay`, the editor wants the history.
fn on_open(repl, request) {
    import "repl/session" as session;
    if repl.chat == () { session::open(repl); }
    if request.replay { events::replay(repl); }
    #{ sessionId: repl.chat.id } + settings::describe(repl)
}

/// Runs once the editor knows the session.
fn on_ready(repl, nothing) { settings::announce(repl); }

/// Changes the mode, the model or the effort.
/// @param setting: map Its `id` and `value`.
fn on_setting(repl, setting) { settings::change(repl, setting.id, setting.value) }

/// Handles a prompt, and gives the stop reason. An error that is thrown reaches the editor.
/// @param parts: array Words as `text`, an `image`, or a `name` with its `text` or a `path` to read.
fn on_prompt(repl, parts) {
    import "repl/input" as input;
    repl.failure = ();
    repl.result = ();
    // The user may have stored a key since the last try.
    if look::model_now(repl) == () { reload(); }
    if repl.has_shown_notes != true { for note in listing("notes") { look::warn(note); } }
    repl.has_shown_notes = true;

    let line = gather(repl, parts);
    // A `!` or an `=` is just text here, since a program may have written it.
    if !line.starts_with("/") || !input::is_command(line) {
        input::message(repl, line);
    } else if input::meant(line.split()[0])?.value in settings::terminal_commands() {
        throw `${line.split()[0]} works only in the terminal`;
    } else {
        input::command(repl, line);
    }
    events::flush();
    settings::announce(repl);
    stop_reason(repl)
}

/// Shows one event of a turn, or of a run that a command started.
fn on_event(repl, event) { events::render(repl, event); }

/// Asks whether a call may run. `true` approves it, and a string declines it with that reason.
fn on_approval(repl, request) { dialogs::approve(repl, request) }

/// Puts a tool's question. The answer is a map of values by field, or `()` if it was dismissed.
fn on_question(repl, question) { dialogs::form(repl, question) }

/// Lets the user pick from a command's menu, and gives the index or `()`.
fn on_menu(repl, options) { dialogs::menu(repl, options) }

/// Takes an error that no script caught.
fn on_error(repl, message) { repl.failure = message; }

/// Gives a prompt's words, and leaves its files and images to be sent with them.
private fn gather(repl, parts) {
    let line = "";
    repl.attachments = [];
    let was_text = false;
    for part in parts {
        let is_text = part.name == () && part.image == ();
        if is_text { line += if was_text { "\n" + part.text } else { part.text }; }
        was_text = is_text;
        if is_text { continue; }
        line += if part.name == () { "" } else { `${if line.ends_with(" ") { "" } else { " " }}${part.name} ` };
        let file = part;
        // The model can still ask for a file that cannot be attached, and then hears why not.
        if part.path != () { try { file += read_attachment(part.path); } catch (error) { look::warn(error); } }
        if file.image != () || file.text != () { repl.attachments += [file]; }
    }
    line.trim();
    if line == "" && !repl.attachments.is_empty() { "See the attachment." } else { line }
}

private fn stop_reason(repl) {
    let result = repl.result;
    if result?.status == "interrupted" { return "cancelled"; }
    switch result?.stop_reason {
        "refusal" => return "refusal",
        "max_tokens" | "output_limit" => return "max_tokens",
    }
    if result?.status == "limit" { return "max_turn_requests"; }
    if result?.status == "failed" { throw result.error; }
    if repl.failure != () { throw repl.failure; }
    "end_turn"
}
