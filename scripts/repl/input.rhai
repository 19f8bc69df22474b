//! What a typed line means, and how it is completed.

import "repl/look" as look;

/// A path such as /etc/hosts starts a message, not a command.
fn is_command(line) { !line.split()[0].sub_string(1).contains("/") }

/// Runs a `cmd_*` function, or else a skill. A start that fits only one name will do.
fn command(repl, line) {
    let word = line.split()[0];
    let rest = line.sub_string(word.len()).trim();
    let fitting = commands(#{ "/": "/help", "/exit": "/quit" }[word] ?? word);
    if fitting.is_empty() && "-" in word { fitting = commands(`${word}`.replace("-", "_")); }
    let found = fitting.find(|it| it.value == word) ?? if fitting.len() == 1 { fitting[0] };
    if found == () && ":" in word {
        import "std/skills" as skills;
        let named = skills::named(word.sub_string(1));
        if named != () { return use_skill(repl, named, rest); }
    }
    if found == () {
        let hint = if fitting.is_empty() { "/help lists them" } else { fitting.map(|it| it.value).join(" or ") + "?" };
        throw `there is no command ${word}; ${hint}`;
    }
    let name = found.value.sub_string(1);
    if found.is_skill { return use_skill(repl, skill(name), rest); }
    let said = run_hook("cmd_" + name, rest);
    if type_of(said) == "string" { show(said); }
}

/// Sends a skill's instructions, with the arguments in `rest`.
fn use_skill(repl, skill, rest) {
    import "std/skills" as skills;
    let message = skills::message(skill, rest);
    for name in message.missing { look::warn(`${name}= is not given, so the model may ask`); }
    send(repl, message.text, rest);
}

/// Whether a line is a message and no more, so that it can join a running turn.
fn is_plain_message(line) {
    line[0] !in ['!', '='] && !(line[0] == '/' && is_command(line)) && line.find_all(`(?:^|\s)@\S`).is_empty()
}

/// Sends a message, with each @file that exists and the output of earlier !commands.
fn message(repl, line) {
    line.replace("\\\n", "\n");
    send(repl, line, line);
}

private fn send(repl, line, typed) {
    import "repl/turn" as turn;
    let images = [];
    let seen = [];
    for word in typed.find_all(`(?:^|\s)@("[^"]+"|\S+)`) {
        let path = word.find_all(`^"(.*)"$`).get(0) ?? word;
        if !exists(path) { path = path.find_all("^(.*?)[.,;:!?)]*$")[0]; }
        if path == "" || path in seen { continue; }
        seen.push(path);
        if !exists(path) {
            if "." in path || "/" in path { look::note(`there is no file ${path}, so nothing is attached`); }
            continue;
        }
        let file;
        try { file = read_attachment(path); } catch (error) { repl.draft = typed; throw error; }
        if file.image != () { images.push(file.image); } else { line += "\n\n" + tagged("file", path, file.text); }
        look::note(`attached ${path}`);
    }
    turn::take(repl, line + (repl.shell_output ?? ""), #{ images: images });
    repl.shell_output = "";
}

fn shell(repl, command) {
    if command.trim() == "" { throw "write a command after the !"; }
    let ran = run_shown(command);
    if ran.code != 0 { look::note(`exit code ${ran.code ?? "unknown"}`); }
    let record = tagged("shell", command, `${ran.output}[exit code ${ran.code}]`);
    repl.shell_output = (repl.shell_output ?? "") + "\n\n" + record;
}

fn rhai(repl, code) {
    let value = evaluate(code);
    if value == () { return; }
    if type_of(value) in ["string", "Text"] { return show(value); }
    let text = value.to_string();
    try { text = to_json(value); if text.len() > repl.columns { text = to_pretty_json(value); } } catch {}
    show(highlight(text, "json"), #{ fit: "anywhere" });
}

fn completions(repl, before) {
    let word = before.find_all("\\S*$")[0];
    if word.starts_with("@") {
        return find_paths(word.sub_string(1)).map(|path| if " " in path { `@"${path}"` } else { "@" + path });
    }
    if before.starts_with("/") && word == before { return commands(word); }
    if before.starts_with("!") { return if word == before { [] } else { find_paths(word) }; }
    if before.starts_with("/") {
        let fitting = [];
        for it in arguments(before.split()[0].sub_string(1)) {
            if fitting.len() < 200 && it.starts_with(word) && it !in fitting { fitting.push(it); }
        }
        fitting
    }
}

/// The words that may follow a command.
fn arguments(name) {
    switch name {
        "mode" => modes().map(|it| it.name),
        "theme" => listing("themes") + ["light", "dark"],
        "agents" => agents().map(|it| it.name),
        "login" => listing("providers").map(|it| it.name),
        "doc" => apropos("").map(|it| it.name),
        "resume" => conversations(20).map(|it| it.id),
        "model" => { import "repl/models" as models; models::known() + listing("models") }
        _ => (skills().find(|it| it.name == name)?.args ?? #{}).keys().map(|it| it + "="),
    }
}

/// The commands and skills that begin with `start`, each with its `value` and `help`.
fn commands(start) {
    let all = [];
    for it in listing("commands") { all.push(#{ value: "/" + it.name, help: it.help, is_skill: false }); }
    let taken = all.map(|it| it.value);
    for it in skills() {
        let value = "/" + it.name;
        if value !in taken { all.push(#{ value: value, help: it.description, is_skill: true }); }
    }
    all.retain(|it| it.value.starts_with(start));
    for at in 0..all.len() { all[at].help = look::first_line(all[at].help); }
    all
}

/// The footer while a command's name is being typed.
fn command_hints(start) {
    let fitting = commands(start);
    if fitting.len() == 1 { return [["  ", paint(fitting[0].value, "accent"), "  ", paint(fitting[0].help, "dim")]]; }
    [paint("  " + fitting.map(|it| it.value).join(" "), "dim")]
}

private fn tagged(tag, name, text) { `<${tag} name=${to_json(name)}>` + "\n" + text + `${"\n"}</${tag}>` }
