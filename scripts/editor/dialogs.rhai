//! Approvals, questions and menus in an editor.

import "editor/calls" as calls;

/// `true` to let the call run. Anything but a chosen "allow" declines it.
fn approve(repl, request) {
    let options = [#{ optionId: "once", name: "Allow", kind: "allow_once" }];
    if request.always != () {
        options.push(#{ optionId: "always", name: `Always in this conversation: ${request.always}`, kind: "allow_always" });
        options.push(#{ optionId: "project", name: `Always in this project: ${request.always}`, kind: "allow_always" });
    }
    options.push(#{ optionId: "reject", name: "Reject", kind: "reject_once" });
    let asked = calls::describe(request) + #{ status: "pending", content: content(request) };
    if request.blocked { asked.title += " (it failed read-only; this runs it unconfined)"; }
    let choice = pick(asked, options);
    if choice == "reject" || options.all(|it| it.optionId != choice) { return false; }
    if choice == "once" { true } else { #{ always: if choice == "project" { "project" } else { "conversation" } } }
}

/// A form, where the editor has them. Elsewhere each choice is a menu, and a question that needs words is dismissed.
fn form(repl, question) {
    import "repl/dialog" as dialog;
    // The protocol bars secrets from forms.
    if repl.flags.capabilities?.elicitation?.form == () || question.fields.some(|it| it.kind == "secret") {
        return dialog::form(repl, question);
    }
    let properties = #{};
    for field in question.fields { properties[field.name] = property(field); }
    let answer = ask_editor("elicitation/create", #{
        mode: "form",
        message: trim(`${question.title}${"\n\n"}${question.description}`),
        requestedSchema: #{ type: "object", properties: properties, required: question.fields.filter(|it| it.required).map(|it| it.name) },
    });
    if answer?.action == "accept" { answer.content ?? #{} }
}

/// Every editor can show a request for permission, so a menu is one. What was shown just before is its question.
fn menu(repl, options) {
    let shown = trim(take_shown());
    let title = shown.find_all(`(?m)^\? (.*)`).pop() ?? "Choose";
    repl.menus = (repl.menus ?? 0) + 1;
    let asked = #{ toolCallId: `menu-${repl.menus}-${now()}`, title: title, kind: "other", status: "pending" };
    if "\n" in shown { asked.content = [calls::code(shown)]; }
    let offered = [];
    for (option, at) in options {
        let label = paint(option.label, "").to_string();
        let kind = if label.find_all(`^(No|None)\b`).is_empty() { "allow_once" } else { "reject_once" };
        offered.push(#{ optionId: `${at}`, name: if option.help == () { label } else { `${label}: ${option.help}` }, kind: kind });
    }
    tell_editor(#{ sessionUpdate: "tool_call" } + asked);
    let choice = pick(asked, offered);
    let at = offered.index_of(|it| it.optionId == choice);
    tell_editor(#{ sessionUpdate: "tool_call_update", toolCallId: asked.toolCallId, status: if at < 0 { "failed" } else { "completed" } });
    if at >= 0 { at }
}

private fn pick(asked, options) {
    let answer = ask_editor("session/request_permission", #{ toolCall: asked, options: options });
    let outcome = if type_of(answer) == "map" { answer.outcome };
    if type_of(outcome) == "map" && outcome.outcome == "selected" { outcome.optionId }
}

/// Exactly what would happen, since a title is cut short.
private fn content(request) {
    let changes = calls::diffs(request.diff ?? "").map(|it| it.diff);
    // An empty or binary file has no hunk, so a patch's own list of files is shown too.
    if request.tool == "apply_patch" { return changes + [calls::code(request.args.patch.find_all(`(?m)^\*\*\* \w+ (?:File|to): .*`).join("\n"))]; }
    if !changes.is_empty() { return changes; }
    [calls::code(if request.tool in ["run_shell", "start_process"] { request.args.command } else { to_pretty_json(request.args) })]
}

private fn property(field) {
    let described = switch field.kind {
        "confirm" => #{ type: "boolean" },
        "select" => #{ type: "string", "enum": field.options },
        "multiselect" => #{ type: "array", items: #{ type: "string", "enum": field.options } },
        _ => #{ type: "string" },
    };
    described.title = field.label ?? field.name;
    if field["default"] != () { described["default"] = field["default"]; }
    described
}
