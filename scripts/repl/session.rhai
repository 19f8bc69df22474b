//! Starting and ending, and the state that belongs to one conversation.

import "repl/look" as look;

/// Opens the conversation that the command line asks for.
fn open(repl) {
    if repl.model == () && config().model == () { repl.model = state.get("model"); }
    repl.first_mode = repl.first_mode ?? repl.mode;
    let resume = if repl.flags.resume != "" { repl.flags.resume };
    let chat = agent(repl.flags.agent ?? "main").chat(#{ save: true, resume: resume });
    adopt(repl, chat);
    if repl.flags.agent != () { repl.agent = repl.flags.agent; }
}

fn start(repl) {
    open(repl);
    if repl.plain && repl.flags.resume == "" { throw "--resume needs an id where there is no terminal"; }
    let lost = listing("pending").filter(|it| it.kind == "guard");
    if repl.plain && !lost.is_empty() {
        for guard in lost { look::warn(`${guard.path}: ${guard.review.split("\n")[0]}`); }
        look::warn("To go on without these guards, run `rhagent trust --guards` once.");
        exit(2);
    }
    if (repl.flags.prompt ?? "") != "" { queue(repl.flags.prompt); }
    if repl.plain { return; }

    look::banner(repl);
    show("");
    if !lost.is_empty() {
        import "repl/catalog" as catalog;
        catalog::review(repl, "guard");
    }
    show_notes();
    mention_sandbox(repl);
    mention_import();
    if repl.flags.resume != () {
        import "repl/conversation" as conversation;
        if repl.flags.resume == "" { conversation::resume(repl, "") } else { conversation::replay(repl) }
    }
    if look::model_now(repl) == () {
        import "repl/models" as models;
        models::welcome(repl);
    }
    show("");
}

/// Makes `chat` the conversation, and forgets what was granted or gathered in the last one.
fn adopt(repl, chat) {
    let speaker = chat.agent;
    repl.chat = chat;
    repl.agent = if agents().some(|it| it.name == speaker) { speaker } else { "main" };
    if repl.has_had_chat == true { for grant in grants().filter(|it| it.lasts == "conversation") { revoke(grant); } }
    repl.has_had_chat = true;
    repl.was_asked = false;
    repl.runs = [];
    repl.shell_output = "";
    repl.cost = chat.cost ?? 0.0;
    measure(repl);
}

/// Reads the conversation's size for the footer, which cannot be done during a turn.
fn measure(repl) {
    let usage = repl.chat.usage;
    repl.tokens = usage.input_tokens + usage.output_tokens;
    repl.context_tokens = repl.chat.context_tokens;
}

/// Says what is broken, and what waits for approval.
fn show_notes() {
    for note in listing("notes") {
        note.replace("`rhagent trust`", "/trust");
        look::warn(note);
    }
}

fn farewell(repl) {
    // Whatever fed the pipe cannot read the screen, so the exit code tells it.
    if repl.plain && repl.had_failure == true { exit(1); }
    for process in look::running() { look::note(`Stopping ${look::first_line(process.command).shorten(100)}`); }
    if repl.plain || repl.chat == () || repl.context_tokens == 0 || repl.chat.id == () { return; }
    let id = repl.chat.id;
    look::note(`To go on later: ${listing("brand").command} --resume ${if id.ends_with(".jsonl") { id } else { id.split("-").pop() }}`);
}

// Once, and only to someone who has set nothing up.
private fn mention_import() {
    if exists(`${home()}/config.toml`) || state.get("mentioned import") != () { return; }
    for tool in [["claude", "Claude Code", "~/.claude"], ["codex", "Codex", "~/.codex"], ["pi", "pi", "~/.pi/agent"]] {
        if !exists(tool[2]) { continue; }
        look::note(`You have a set-up for ${tool[1]}. To use it here, run: ${listing("brand").command} import ${tool[0]}`);
        try { state.set("mentioned import", true); } catch { }
    }
}

private fn mention_sandbox(repl) {
    if repl.mode != "sandbox" || state.get("mentioned sandbox") != () || sandbox_problem() != () { return; }
    look::note("Sandbox mode: edits and commands do not ask, and stay in this project. /undo takes a turn back.");
    try { state.set("mentioned sandbox", true); } catch { }
}
