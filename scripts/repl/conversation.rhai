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
        let saved = conversations(200).filter(|it| it.id != current);
        let names = project_state.get("names") ?? #{};
        if saved.is_empty() { return look::note("This project has no other conversation."); }
        let options = [];
        for it in saved {
            let help = `${look::duration(it.age_seconds)} ago · ${it.id.split("-").pop()}`;
            options.push(#{ label: clip(names[it.id] ?? it.title, max(repl.columns - 32, 16)), help: help });
        }
        let picked = dialog::choose(repl, options, 0);
        if picked == () { return; }
        id = saved[picked].id;
    }
    let named = project_state.get("names") ?? #{};
    let names = named.keys();
    id = names.filter(|it| named[it] == id).pop() ?? id;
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
    let prompts = repl.chat.prompts;
    let made = #{};
    for message in messages.extract(-12) {
        if message.role == "user" {
            let typed = typed_part(message, prompts);
            show("");
            if typed == () { look::note(`↳ ${look::first_line(message.text).shorten(200)}`); continue; }
            show(paint(typed.shorten(400), "typed"), #{ lead: paint("❯ ", "bold accent") });
        } else if message.role == "assistant" {
            if message.text != "" { stream(message.text.shorten(4000)); show(""); }
            for it in message.calls ?? [] { made[it.id] = it.args; }
        } else if message.id in made {
            let ended = #{ tool: message.name, args: made[message.id], text: message.text, is_error: message.is_error == true };
            calls::show_ended(repl, ended + #{ seconds: 0 }, false, false);
        }
    }
}

/// What the user typed of a message, without attachments and hooks' notes. It is `()` if they began no turn with it.
fn typed_part(message, prompts) {
    let prompt = prompts.reduce(|longest, it| if it in message.text && it.len() > longest.len() { it } else { longest }, "");
    let is_whole = message.text == prompt || message.text.starts_with(prompt + "\n") || message.text.ends_with("\n" + prompt);
    if prompt != "" && is_whole { prompt.replace_all(`(?s)\n\n(?:<(?:file|shell) name=|\[The user has put files back).*`, "") }
}

fn rename(repl, name) {
    if name == "" { throw "write /rename NAME"; }
    let id = repl.chat.id;
    project_state.update("names", |names| { let names = names ?? #{}; names[id] = name; names });
    look::done(`/resume lists this conversation as ${name}.`);
}

fn copy_answer(repl) {
    let answer = repl.chat.messages.filter(|it| it.role == "assistant" && it.text != "").pop()?.text;
    if answer == () { throw "there is no answer yet"; }
    // The terminal does it even over SSH, but some terminals refuse.
    copy_text(answer);
    let programs = "pbcopy || wl-copy || xclip -selection clipboard";
    try { exec(["sh", "-c", `{ ${programs}; } >/dev/null 2>&1`], #{ stdin: answer, timeout_seconds: 2, confine: false }); } catch { }
    look::done(`Sent ${look::counted(answer.split("\n").len(), "line")} to the clipboard.`);
}

fn branch(repl) {
    let chat = repl.chat;
    let original = chat.id;
    session::adopt(repl, chat.fork());
    look::done(`Forked. The original stays as it is: /resume ${original}`);
}

fn shrink(repl, focus) {
    import "repl/turn" as turn;
    let chat = repl.chat;
    let before = chat.context_tokens;
    if turn::follow(repl, chat.compact(focus)).status == "ok" {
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
