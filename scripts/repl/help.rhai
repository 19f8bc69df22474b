//! /help, /doc and /apropos.

import "repl/look" as look;
import "repl/input" as input;

fn overview(bindings) {
    let commands = input::commands("/");
    section("Commands", commands.filter(|it| !it.is_skill).map(|it| [it.value, it.help]));
    section("Skills", commands.filter(|it| it.is_skill).map(|it| [it.value, it.help]));
    section("In a line", [
        ["@path", "Attach a file, an image or a PDF; @path#L2-3 for some lines"],
        ["!command", "Run a shell command, and let the model see its output"],
        ["= code", "Evaluate Rhai against the live engine"],
    ]);
    section("During a turn", [
        ["enter", "Steer: the line joins the model's next request"],
        ["tab", "Queue the line for after the turn"],
    ]);
    let keys = #{};
    for key in bindings.keys() { keys[bindings[key]] = (keys[bindings[key]] ?? []) + [key]; }
    let meanings = action_meanings();
    let actions = keys.keys();
    section("Keys", actions.map(|action| [keys[action].extract(0, 2).join(", "), meanings[action] ?? action]));
}

fn action_meanings() {
    #{
        "newline": "Start another line; so does \\ and Enter",
        "complete": "Complete a command or an @path",
        "search": "Search the history",
        "editor": "Write in $EDITOR",
        "suspend": "Go back to the shell for now",
        "stop": "Stop the turn; so does ctrl+c",
        "next mode": "Cycle the approval mode",
        "flip theme": "Flip light and dark",
        "vi": "Stop the turn; at the prompt, vi's normal mode",
        "rewind": "Go back to an earlier turn",
        "paste image": "Attach the clipboard's image",
        "show last": "Open a folded paste, or a shortened result",
    }
}

fn describe(name) {
    if name == "" { throw "write /doc NAME; /apropos finds names"; }
    let lines = doc(name).split("\n", 2);
    show(paint(lines[0], "heading"), #{ indent: "  " });
    show(lines.get(1), #{ indent: "  " });
}

fn find(pattern) {
    let rows = apropos(pattern).map(|it| [it.name, [paint(`${it.kind}  `, "dim"), it.summary]]);
    if rows.is_empty() { look::note("Nothing matches.") } else { look::table(rows) }
}

private fn section(title, rows) {
    if rows.is_empty() { return; }
    show("");
    show(paint(title, "bold"));
    look::table(rows);
}
