//! Menus and forms. Approvals, a tool's questions and the commands all use these.

import "repl/look" as look;

/// Lets the user pick one of `options`, and gives its index, or `()` if they dismiss it. An option is a string, or a map
/// of `label`, `help` and `key`. Typing its key or number points at it, and other words narrow the list.
fn choose(repl, options, at) { choose_or_write(repl, options, max(at, 0), ()) }

/// Like `choose`, but gives words that name no option, if `words_hint` says what Enter does with them.
/// With `at` below 0, nothing is pointed at to begin with.
fn choose_or_write(repl, options, at, words_hint) {
    let options = options.map(|it| if type_of(it) == "map" { it } else { #{ label: it } });
    if options.is_empty() { return; }
    if repl.in_editor { return run_hook("on_menu", options); }
    if repl.plain { return choose_by_number(options); }
    let options = options.map(|it, index| it + #{ index: index, key: it.key ?? `${index + 1}` });
    let first = at;
    let typed = "";
    let listed = options;
    // Only Enter answers. A letter alone would let "actually, no" mean "always".
    let picked = loop {
        let hint = if at >= 0 || typed == "" { "enter to choose" } else { words_hint ?? "no such option" };
        if typed == "" && words_hint == () && options.len() > 9 { hint = "type to search · enter to choose"; }
        if at < 0 && typed == "" { hint = "type a letter or use the arrows, then enter to choose"; }
        let in_sight = typed.sub_string(max(typed.len() - repl.columns + 4, 0));
        let written = if typed == "" { [] } else { [["  ", in_sight.replace("\n", " "), paint(" ", "reverse")]] };
        status(menu(repl, listed, at, `${hint} · esc to cancel`) + written);
        let key = read_key();
        if key?.name in [(), "esc", "ctrl+d"] { break; }
        if key.name == "enter" && at >= 0 { break listed[at].index; }
        if key.name == "enter" && typed != "" && words_hint != () { break typed; }
        let edited = edit(typed, key);
        if edited != typed {
            typed = edited;
            let is_search = typed != "" && words_hint == () && by_key(options, typed) < 0;
            listed = if is_search { fitting(options, typed) } else { options };
            at = if typed == "" { first } else { named(listed, typed.to_lower()) };
            if is_search && !listed.is_empty() { at = max(at, 0); }
        } else if !listed.is_empty() && moved(at, key.name, listed.len()) != at {
            if listed.len() == options.len() { typed = ""; }
            at = moved(at, key.name, listed.len());
        }
    };
    status(());
    if picked != () { look::note(["→ ", if type_of(picked) == "i64" { options[picked].label } else { picked }]); }
    picked
}

/// Like `choose`, for any number of `labels`. Gives those that were ticked.
fn choose_many(repl, labels, ticked) {
    if repl.plain {
        for (label, index) in labels { show(`  ${index + 1}. ${label}`); }
        let numbers = read_line("Numbers: ")?.find_all("\\d+");
        return if numbers != () { labels.filter(|label, index| `${index + 1}` in numbers) };
    }
    let at = 0;
    let key = "";
    while key !in [(), "esc", "enter"] && !labels.is_empty() {
        let options = labels.map(|label| #{ label: label, key: if label in ticked { "■" } else { "□" } });
        status(menu(repl, options, at, "space to tick · enter to confirm"));
        key = read_key()?.name;
        let label = labels[at];
        if key == "space" { if label in ticked { ticked.retain(|it| it != label); } else { ticked.push(label); } }
        at = moved(at, key, labels.len());
    }
    status(());
    if key in ["enter", ""] { labels.filter(|label| label in ticked) }
}

/// `true` for yes, `false` for no, and `()` if dismissed.
fn yes_or_no(repl, usual) {
    let picked = choose(repl, [#{ label: "Yes", key: "y" }, #{ label: "No", key: "n" }], if usual { 0 } else { 1 });
    if picked != () { picked == 0 }
}

/// Reads text that is never shown and never enters the history.
fn secret(repl, label) {
    if repl.plain { throw "a secret cannot be typed unseen here"; }
    let typed = "";
    let key = #{ name: "", text: "" };
    while key != () && key.name !in ["enter", "esc"] {
        typed = edit(typed, key);
        let dots = "";
        dots.pad(min(typed.len(), 24), '•');
        status([[paint(`  ${label}: `, "accent"), dots, paint(" ", "reverse")]]);
        key = read_key();
    }
    status(());
    if key?.name == "enter" { typed }
}

/// Puts each field of a question in turn. Gives the values by name, or `()` if one is dismissed.
fn form(repl, question) {
    heading(question.title, question.agent);
    let description = question.description ?? "";
    // Several lines may be code, whose spaces and line ends matter.
    if "\n" in description { show(description, #{ indent: paint("  │ ", "border"), fit: "anywhere" }); }
    else if description != "" { look::note(description); }
    let values = #{};
    for field in question.fields {
        let value = fill(repl, field);
        while field.required && value in ["", []] {
            look::note("This one needs an answer.");
            value = fill(repl, field);
        }
        if value == () { look::note("dismissed"); return; }
        values[field.name] = value;
    }
    repl.in_list = false;
    values
}

/// Opens a dialog. A subagent that asks is named.
fn heading(title, asker) {
    show("");
    let who = if asker in [(), "main", "script"] { "" } else { paint(`[${asker}] `, "second") };
    show([who, paint(title, "bold")], #{ lead: paint("? ", "bold warning") });
}

private fn fill(repl, field) {
    let label = field.label ?? field.name;
    let usual = field["default"];
    if field.kind == "secret" { return secret(repl, label); }
    if field.kind !in ["select", "multiselect", "confirm"] {
        if "\n" in `${usual}` && !repl.plain && !repl.in_editor { return edit_text(usual); }
        let offer = if usual == () { "" } else { ` [${usual}]` };
        let typed = read_line(paint(`  ${label}${offer}: `, "accent"));
        return if typed == "" { usual ?? "" } else { typed };
    }
    if label != "answer" { show(paint(label, "accent"), #{ indent: "  " }); }
    let value = switch field.kind {
        "confirm" => yes_or_no(repl, usual == true),
        "multiselect" => choose_many(repl, field.options, if type_of(usual) == "array" { usual } else { [] }),
        _ => {
            let at = max(field.options.index_of(|it| it == usual), 0);
            let picked = choose_or_write(repl, field.options, at, "enter to say this to the agent instead");
            if type_of(picked) == "string" && run_hook("on_steer", picked) != true { queue(picked); }
            if type_of(picked) == "i64" { field.options[picked] }
        }
    };
    if value != () && (field.kind == "multiselect" || repl.plain) { look::note(`→ ${value}`); }
    value
}

private fn edit(typed, key) {
    switch key.name {
        "backspace" => typed.sub_string(0, typed.len() - 1),
        "ctrl+u" => "",
        _ => typed + key.text,
    }
}

/// The option that `typed` names, or -1. With a comma it is a sentence, such as "yes, and also…".
private fn named(options, typed) {
    let at = by_key(options, typed);
    if at >= 0 || "," in typed { at } else { options.index_of(|it| plain(it.label).starts_with(typed)) }
}

private fn by_key(options, typed) { options.index_of(|it| typed.to_lower() in [it.key, `${it.index + 1}`]) }

private fn fitting(options, typed) {
    let found = [];
    for option in options {
        let text = plain([option.label, " ", option.help ?? ""]);
        if look::words(typed.to_lower()).all(|word| word in text) { found.push(option); }
    }
    found
}

private fn plain(text) { paint(text, "").to_string().to_lower() }

private fn keys_of(options) { options.map(|option, index| option.key ?? `${index + 1}`) }

private fn moved(at, key, count) {
    if key in ["up", "ctrl+p", "shift+tab"] { return (max(at, 0) + count - 1) % count; }
    if key in ["down", "ctrl+n", "tab"] { (at + 1) % count } else { at }
}

/// The rows of a menu, scrolled to keep the option `at` in sight.
private fn menu(repl, options, at, hint) {
    let height = max(min(repl.rows - 5, 12), 1);
    let top = max(min(at - height / 2, options.len() - height), 0);
    let room = options.reduce(|widest, it| if it.help == () { widest } else { max(widest, width(it.label)) }, 0);
    let rows = [""];
    for index in top..min(top + height, options.len()) {
        let option = options[index];
        let key = if option.key.len() > 1 { " " } else { option.key };
        let label = paint(look::padded(option.label, room), if index == at { "selected" } else { "" });
        let pointer = paint(if index == at { "❯ " } else { "  " }, "selected");
        rows.push([pointer, paint(`${key}  `, "dim"), label, paint(`  ${option.help}`, "dim")]);
    }
    rows + [paint(`  ${hint}`, "dim")]
}

private fn choose_by_number(options) {
    let keys = keys_of(options);
    for (option, index) in options { show(`  ${keys[index]}. ${option.label}  ${option.help}`); }
    let typed = read_line("Choice: ") ?? "";
    if typed in keys { keys.index_of(typed) }
}
