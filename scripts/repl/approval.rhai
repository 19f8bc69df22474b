//! The approval dialog.

import "repl/look" as look;
import "repl/calls" as calls;
import "repl/dialog" as dialog;

/// `true` to let the call run, `#{ always }` for calls like it too, or the reason why not.
fn decide(repl, request) {
    present(request + #{ sandboxed: repl.mode == "sandbox" && !request.blocked && sandbox_problem() == () });
    let options = [#{ key: "y", label: "Yes" }];
    // A host or a folder lasts for the conversation anyway.
    let lasts_anyway = request.tool == "request_sandbox_access" && (request.args.command ?? "") + (request.args.git ?? "") == "";
    if request.always != () && !lasts_anyway { options.push(#{ key: "a", label: "Always in this conversation", help: request.always }); }
    options.push(#{ key: "n", label: "No, and say why" });
    if request.always != () { options.push(#{ key: "p", label: "Always in this project", help: request.always }); }
    if offers_sandbox(repl, request) {
        options.push(#{ key: "s", label: "Yes, and switch to the sandbox mode", help: "no more prompts inside this project" });
    }
    repl.was_asked = true;
    // An Enter that was meant for a half-typed message, or for the last dialog, must not say yes.
    let may_be_stray = repl.draft != "" || (repl.answered != () && repl.answered.elapsed < 0.5);
    let leaves_sandbox = request.blocked || (request.tool == "request_sandbox_access" && !lasts_anyway);
    let at = if may_be_stray || leaves_sandbox { -1 } else { 0 };
    let picked = dialog::choose_or_write(repl, options, at, "enter to answer with this");
    while type_of(picked) == "string" && reading(picked) == "unclear" {
        look::note("That could be yes or no. Choose one; a reason for no comes next.");
        picked = dialog::choose_or_write(repl, options, -1, "enter to answer with this");
    }
    let choice = if type_of(picked) == "i64" { options[picked].key } else if picked != () { reading(picked) };
    if choice == "and" {
        let more = picked.replace_all(`^\W*\w+\W+`, "");
        if run_hook("on_steer", more) != true { queue(more); }
        choice = "y";
    }
    if choice == "n" { picked = read_line(paint("  Reason (optional): ", "accent")); }
    repl.previewed = request.id;
    repl.in_list = false;
    repl.answered = timestamp();
    if picked == () { interrupt(); return ""; }
    if choice in ["a", "p"] {
        let lasts = if choice == "p" { "project" } else { "conversation" };
        look::note(`always in this ${lasts}: ${request.always}`);
        return #{ always: lasts };
    }
    if choice == "s" {
        repl.mode = "sandbox";
        look::note("the mode is sandbox");
    }
    if choice in ["y", "s"] { true } else { picked }
}

/// What typed words mean: "y", "and" for yes with more to do, "unclear", or `()` for a reason to decline.
fn reading(words) {
    let rest = words.to_lower().find_all(`^\s*(?:y|yes|yep|yeah|ok|okay|sure|go ahead|go on|do it|approve|allow)\b\W*(.*)`).get(0);
    if rest == () { return; }
    if rest in ["", "please", "thanks", "do it", "go ahead"] { return "y"; }
    if rest.find_all(`^(?:and|then|also)\b`).is_empty() { "unclear" } else { "and" }
}

/// The sandbox is offered once, at a conversation's first prompt.
fn offers_sandbox(repl, request) {
    repl.was_asked != true && repl.mode in ["normal", "auto-edit"] && modes().some(|mode| mode.name == "sandbox")
        && sandbox_problem() == ()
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
        let has_denials = !(permissions().deny_read + permissions().deny_write).is_empty();
        if has_denials && request.sandboxed != true { look::note("Outside the sandbox, deny_read and deny_write do not bind it."); }
    } else if request.tool == "request_sandbox_access" {
        import "std/sandbox" as sandbox;
        let asked = sandbox::asked(request.args) ?? #{ question: "Change what the sandbox allows?", values: [to_json(request.args)] };
        dialog::heading(asked.question, request.agent);
        for value in asked.values { show(if asked.kind in ["command", "git"] { highlight(value, "sh") } else { value }, bar); }
        if (request.args.reason ?? "") != "" { look::note(`The model's reason: ${request.args.reason}`); }
    } else {
        dialog::heading(`Call ${request.tool}?`, request.agent);
        for name in request.args.keys() {
            let value = request.args[name];
            show([paint(`${name}: `, "dim"), if type_of(value) == "string" { value } else { to_json(value) }], bar);
        }
    }
}
