//! /undo, /rewind, /redo and /diff.

import "repl/look" as look;
import "repl/dialog" as dialog;
import "repl/session" as session;

/// `rest` may hold how many turns to take back, and what of them.
fn choose(repl, rest) {
    let words = look::words(rest);
    let whats = ["both", "files", "conversation"];
    let what = words.find(|word| word in whats);
    let turns = words.find(|word| !word.find_all(`^\d{1,6}$`).is_empty());
    if words.some(|word| word != what && word != turns) { throw "write /rewind [TURNS] [files|conversation|both]"; }
    if turns != () { return go_back(repl, parse_int(turns), what ?? "both"); }

    let prompts = repl.chat.prompts;
    if prompts.is_empty() { throw "there is no turn to undo"; }
    prompts.reverse();
    dialog::heading("Go back to before which message?", ());
    let picked = dialog::choose(repl, prompts.map(|it| clip(look::first_line(it), max(repl.columns - 12, 16))), 0);
    if picked == () { return; }
    if what == () {
        dialog::heading("Take back what?", ());
        let chosen = dialog::choose(repl, ["Files and conversation", "Only the files", "Only the conversation"], 0);
        if chosen == () { return; }
        what = whats[chosen];
    }
    go_back(repl, picked + 1, what);
}

fn redo(repl) {
    let chat = repl.chat;
    let done = chat.redo();
    session::measure(repl);
    look::done("Took back the rewind.");
    report(repl, done, true);
}

fn diff(repl, rest) {
    import "repl/calls" as calls;
    if rest !in ["", "all"] && rest.find_all(`^\d{1,6}$`).is_empty() { throw "write /diff, /diff TURNS or /diff all"; }
    let chat = repl.chat;
    let text = switch rest { "" => chat.diff(1), "all" => chat.diff(), _ => chat.diff(parse_int(rest)) };
    if text != "" { return calls::show_diff(text, (), 2000); }
    look::note(if rest == "" { "The last turn changed no file of the project. /diff all covers the conversation." } else { "No file was changed." });
}

fn go_back(repl, turns, what) {
    let chat = repl.chat;
    let done = chat.rewind(turns, what);
    session::measure(repl);
    let part = #{ both: "", files: "the changes of ", conversation: "the messages of " }[what];
    look::done(`Took back ${part}the last ${if turns == 1 { "turn" } else { `${turns} turns` }}. /redo returns.`);
    report(repl, done, what == "files");
    if what != "conversation" && repl.knows_what_stays != true {
        look::note("Commits stay, and so does what commands did outside the project or to ignored files.");
        repl.knows_what_stays = true;
    }
    if what == "files" { return; }
    repl.draft = done.prompt.find_all("(?s)^(.*?)(?:\\n\\n<(?:file|shell) name=|$)")[0];
    repl.given_back = repl.draft;
}

private fn report(repl, done, tells_model) {
    let names = done.files.extract(0, 20).map(|file| `${if exists(file) { "restored" } else { "removed" }} ${shown(file)}`);
    if done.files.len() > names.len() { names.push(`and ${done.files.len() - names.len()} more`); }
    for name in names { look::note(name); }
    for file in done.clashes { look::warn(`${shown(file)} was changed by someone else, so it stays as they saved it`); }
    for file in done.left_out {
        if file == project_root() { look::warn("there is no snapshot of this project, so what commands changed stays"); continue; }
        look::warn(`${shown(file)} stays changed: it was ignored, over 10 MB or held a key, or cannot be written`);
    }
    if tells_model && !names.is_empty() {
        repl.shell_output = (repl.shell_output ?? "") + `${"\n\n"}[The user has put files back: ${names.join(", ")}.]`;
    }
}

private fn shown(file) { if file.starts_with(cwd() + "/") { file.sub_string(cwd().len() + 1) } else { look::short_path(file) } }
