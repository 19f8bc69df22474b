//! The commands that change how the REPL behaves and looks.

import "repl/look" as look;
import "repl/dialog" as dialog;
import "repl/session" as session;

fn mode(repl, name) {
    if name == "" {
        let modes = modes().map(|it| #{ label: it.name, help: it.description });
        let now = repl.mode;
        let picked = dialog::choose(repl, modes, modes.index_of(|it| it.label == now));
        if picked == () { return; }
        name = modes[picked].label;
    }
    repl.mode = name;
    look::done(["The mode is ", look::mode(repl), "."]);
}

fn effort(repl, level) {
    if level == "" {
        let levels = ["default", "low", "medium", "high"];
        let picked = dialog::choose(repl, levels, levels.index_of(repl.effort ?? "default"));
        if picked == () { return; }
        level = levels[picked];
    }
    repl.effort = if level != "default" { level };
    look::done(`The effort is ${level}.`);
}

fn add_dir(path) {
    if path == "" { throw "write /add-dir FOLDER"; }
    let real = add_folder(path);
    reload();
    look::done(`Until you leave, the agent may write in ${look::short_path(real)} as it does in the project.`);
}

fn theme(repl, rest) {
    let words = look::words(rest);
    if words.is_empty() {
        let names = listing("themes");
        let options = [];
        for name in names {
            try { set_theme(name, repl.shade); options.push(#{ label: [look::padded(name, 12), swatch()] }); } catch {
                options.push(#{ label: name, help: "broken" });
            }
        }
        set_theme(repl.palette, repl.shade);
        let picked = dialog::choose(repl, options, names.index_of(repl.palette));
        if picked == () { return; }
        words = [names[picked]];
    }
    look::choose_theme(repl, words.find(|it| it !in ["light", "dark"]), words.find(|it| it in ["light", "dark"]));
    look::done([`The theme is ${repl.palette}, ${repl.shade}.  `, swatch()]);
}

fn refresh(repl) {
    let jobs = background().filter(|it| it.kind == "job").map(|it| it.id);
    reload();
    look::restore_theme(repl);
    look::done("Reloaded.");
    let running = background().map(|it| it.id);
    jobs.retain(|id| id !in running);
    if !jobs.is_empty() { look::note(`That ended ${jobs.join(", ")}.`); }
    session::show_notes();
}

private fn swatch() { ["accent", "second", "string", "number", "type"].map(|style| paint("██", style)) }
