//! The approval dialog, and what "always" covers.

import "repl/look" as look;
import "repl/calls" as calls;
import "repl/dialog" as dialog;
import "std/permissions" as rules;

/// `true` to let the call run, or the reason why not.
fn decide(repl, request) {
    let grant = grant_for(request);
    if grant != () && grant.key in (repl.granted ?? []) { return true; }
    present(request);
    let options = [#{ key: "y", label: "Yes" }, #{ key: "n", label: "No, and say why" }];
    if grant != () { options.insert(1, #{ key: "a", label: "Always in this conversation", help: grant.covers }); }
    // An Enter that was meant for a half-typed message, or for the last dialog, must not say yes.
    let may_be_stray = repl.draft != "" || (repl.answered != () && repl.answered.elapsed < 0.5);
    let at = if may_be_stray { -1 } else { 0 };
    let picked = dialog::choose_or_write(repl, options, at, "enter to decline with this reason");
    let choice = if type_of(picked) == "i64" { options[picked].key };
    if choice == "n" { picked = read_line(paint("  Reason (optional): ", "accent")); }
    repl.previewed = request.id;
    repl.in_list = false;
    repl.answered = timestamp();
    if picked == () { interrupt(); return ""; }
    if choice == "a" {
        repl.granted = (repl.granted ?? []) + [grant.key];
        look::note(`always in this conversation: ${grant.covers}`);
    }
    if choice in ["y", "a"] { true } else { picked }
}

/// What "always" would let through: its `key`, and what it `covers` in words. A protected path asks every time.
fn grant_for(request) {
    if request.path != () {
        if rules::is_protected(request.path) || ".git" in request.path.to_lower().split("/") { return; }
        if request.path.starts_with("/") { return #{ key: ["file", request.path], covers: "this file" }; }
        return #{ key: ["project"], covers: "edits in this project" };
    }
    // A patch may touch any file, and what is sent to a process may be any command.
    if request.tool in ["apply_patch", "send_input"] { return; }
    switch request.tool {
        "run_shell" | "start_process" => #{ key: [request.tool, request.args.command], covers: "this exact command" },
        "web_fetch" => {
            let site = request.args.url.find_all("^https?://[^/?#\\\\]*").get(0) ?? request.args.url;
            #{ key: ["site", site], covers: site }
        }
        _ => #{ key: ["tool", request.tool], covers: `any call of ${request.tool}` },
    }
}

/// Shows exactly what would happen, with nothing cut.
fn present(request) {
    let bar = #{ indent: paint("  │ ", "border"), fit: "anywhere" };
    if request.diff != () {
        dialog::heading(`${calls::wording()[request.tool]?.get(0) ?? request.tool} ${request.path ?? "to these files"}?`, request.agent);
        calls::show_diff(request.diff, request.path, request.diff.len());
    } else if request.tool in ["run_shell", "start_process"] {
        let question = if request.tool == "run_shell" { "Run this command?" } else { "Start this in the background?" };
        if request.blocked { question = "It failed read-only. Run it again unconfined?"; }
        dialog::heading(question, request.agent);
        show(highlight(request.args.command, "sh"), bar);
    } else {
        dialog::heading(`Call ${request.tool}?`, request.agent);
        for name in request.args.keys() {
            let value = request.args[name];
            show([paint(`${name}: `, "dim"), if type_of(value) == "string" { value } else { to_json(value) }], bar);
        }
    }
}
