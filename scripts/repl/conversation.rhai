//! The commands that work on the conversation as a whole.

import "repl/look" as look;
import "repl/session" as session;

fn start_anew(repl) {
    session::adopt(repl, agent(repl.agent).chat(#{ save: true }));
    look::done("A new conversation. /resume goes back.");
}

fn resume(repl, id) {
    import "repl/dialog" as dialog;
    let current = repl.chat.id;
    if id == "" {
        let saved = conversations(50).filter(|it| it.id != current);
        if saved.is_empty() { return look::note("This project has no other conversation."); }
        let options = [];
        for it in saved {
            let help = `${look::duration(it.age_seconds)} ago · ${it.id.split("-").pop()}`;
            options.push(#{ label: clip(it.title, max(repl.columns - 32, 16)), help: help });
        }
        let picked = dialog::choose(repl, options, 0);
        if picked == () { return; }
        id = saved[picked].id;
    }
    if current != () && current.ends_with(id) { return look::note("That is this conversation."); }
    session::adopt(repl, agent("main").chat(#{ resume: id }));
    replay(repl);
}

/// Shows the end of the conversation, as a reminder of where it stood.
fn replay(repl) {
    import "repl/calls" as calls;
    let messages = repl.chat.messages;
    look::done(`Resumed ${repl.chat.id}: ${look::counted(messages.len(), "message")}.`);
    let mode = conversation_state.get("mode") ?? repl.mode;
    if mode != repl.mode { look::warn(`It was last in the mode ${mode}, and is now in ${repl.mode}. /mode ${mode} goes back.`); }
    for at in max(messages.len() - 12, 0)..messages.len() {
        let message = messages[at];
        if message.role == "user" {
            show("");
            show(paint(message.text.shorten(400), "typed"), #{ lead: paint("❯ ", "bold accent") });
        } else if message.role == "assistant" {
            if message.text != "" { stream(message.text.shorten(4000)); show(""); }
            for made in message.calls ?? [] {
                show(calls::title(#{ tool: made.name, args: made.args }), #{ lead: paint("· ", "dim"), fit: "clip" });
            }
        }
    }
}

fn branch(repl) {
    let chat = repl.chat;
    let original = chat.id;
    session::adopt(repl, chat.fork());
    look::done(`Forked. The original stays as it is: /resume ${original}`);
}

fn shrink(repl) {
    import "repl/turn" as turn;
    let chat = repl.chat;
    let before = chat.context_tokens;
    if turn::follow(repl, chat.compact()).status == "ok" {
        look::done(`Summarised: about ${look::amount(before)} tokens are now ${look::amount(repl.context_tokens)}.`);
    }
}

/// Writes the conversation as Markdown. It never replaces a file.
fn save(repl, file) {
    if file == "" { file = `conversation-${repl.chat.id}.md`; }
    if exists(file) { throw `${file} already exists; give another name`; }
    let parts = [`# Conversation ${repl.chat.id}`];
    for message in repl.chat.messages {
        if message.role == "tool" { parts.push(look::fenced(message.text)); continue; }
        if message.role == "user" { parts += ["## User", message.text, "## Assistant"]; continue; }
        if message.text != "" { parts.push(message.text); }
        for made in message.calls ?? [] { parts.push(look::fenced(`${made.name} ${to_json(made.args)}`)); }
    }
    write_text(file, parts.join("\n\n") + "\n");
    look::done(`Saved to ${file}`);
}
