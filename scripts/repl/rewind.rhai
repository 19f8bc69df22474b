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
    look::done("Redone: all is as it was before.");
    // The model has yet to hear of the rewind, and now need not.
    repl.shell_output = (repl.shell_output ?? "").replace_all(`\n\n\[The user has put files back: [^\n]*\]$`, "");
    report(repl, done, false);
}

fn diff(repl, rest) {
    if rest !in ["", "all"] && rest.find_all(`^\d{1,6}$`).is_empty() { throw "write /diff, /diff TURNS or /diff all"; }
    let chat = repl.chat;
    let text = switch rest { "" => chat.diff(1), "all" => chat.diff(), _ => chat.diff(parse_int(rest)) };
    if repl.began != () { look::note("What this turn's commands change is known when it ends."); }
    if text != "" { import "repl/changes" as changes; return changes::show_all(text); }
    look::note(if rest == "" { "The last turn changed no file of the project. /diff all covers the conversation." } else { "No file was changed." });
}

fn go_back(repl, turns, what) {
    let chat = repl.chat;
    let except = if what == "conversation" { [] } else { files_to_keep(repl, chat.unsure(turns)) };
    if except == () { return look::note("Nothing was taken back."); }
    let done = chat.rewind(turns, what, except);
    session::measure(repl);
    let part = #{ both: "", files: "the changes of ", conversation: "the messages of " }[what];
    let which = `${part}the last ${if turns == 1 { "turn" } else { `${turns} turns` }}`;
    let is_whole = (done.clashes + done.left_out).is_empty();
    if is_whole { look::done(`Took back ${which}. /redo returns.`); } else { look::warn(`Took back only part of ${which}. /redo returns.`); }
    for file in except { look::note(`kept ${shown(file)}`); }
    report(repl, done, what == "files");
    if what != "conversation" && repl.knows_what_stays != true {
        look::note("Commits stay, and so does what commands did outside the project or in generated folders.");
        repl.knows_what_stays = true;
    }
    if what == "files" { return; }
    repl.draft = done.prompt.find_all("(?s)^(.*?)(?:\\n\\n<(?:file|shell) name=|$)")[0];
    repl.given_back = repl.draft;
}

// Outside the sandbox, a file that someone saves while a command runs looks like that command's work.
private fn files_to_keep(repl, unsure) {
    if unsure.is_empty() || repl.plain { return []; }
    let names = unsure.map(|file| shown(file));
    dialog::heading("These changed while a command ran outside the sandbox. Is any of it your own work?", ());
    look::note(names.extract(0, 20).join(", ") + if names.len() > 20 { `, and ${names.len() - 20} more` } else { "" });
    let picked = dialog::choose(repl, ["No, take them all back", "Yes, keep them all", "Choose one by one"], 0);
    if picked != 2 { return if picked == 0 { [] } else if picked == 1 { unsure }; }
    let kept = [];
    for (name, at) in names {
        dialog::heading(`Take back ${name}?`, ());
        switch dialog::yes_or_no(repl, true) { true => (), false => kept.push(unsure[at]), _ => { return; } }
    }
    kept
}

private fn report(repl, done, tells_model) {
    let names = done.files.extract(0, 20).map(|file| `${if exists(file) { "restored" } else { "removed" }} ${shown(file)}`);
    if done.files.len() > names.len() { names.push(`and ${done.files.len() - names.len()} more`); }
    for name in names { look::note(name); }
    for file in done.clashes { look::warn(`${shown(file)} was changed by someone else, so it stays as they saved it`); }
    for file in done.left_out {
        if file == project_root() { look::warn("there is no snapshot of this project, so what commands changed stays"); continue; }
        look::warn(`${shown(file)} stays changed: no copy was kept, it cannot be written, or it may be the only copy`);
    }
    for folder in done.generated { look::note(`${shown(folder)} stays, since it is generated`); }
    if !done.recovered.is_empty() { look::warn(`An earlier apply was killed half way, so these were put back first: ${done.recovered.map(|it| shown(it)).join(", ")}`); }
    if done.kept_in != () { look::note(`What was replaced is kept for 30 days in ${look::short_path(done.kept_in)}`); }
    if tells_model && !names.is_empty() {
        repl.shell_output = (repl.shell_output ?? "") + `${"\n\n"}[The user has put files back: ${names.join(", ")}.]`;
    }
}

private fn shown(file) { if file.starts_with(cwd() + "/") { file.sub_string(cwd().len() + 1) } else { look::short_path(file) } }
