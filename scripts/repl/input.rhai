//! What a typed line means, and how it is completed.

import "repl/look" as look;

/// A path such as /etc/hosts starts a message, not a command.
fn is_command(line) { !line.split()[0].sub_string(1).contains("/") }

/// /undo puts the last message back at the prompt. A command typed straight after it, such as /redo, is meant by itself.
fn without_given_back(repl, line) {
    let given = repl.given_back ?? "";
    repl.given_back = ();
    let rest = if given != "" && line.starts_with(given + "/") { line.sub_string(given.len()) };
    if rest != () && commands(rest.split()[0]).some(|it| it.value == rest.split()[0]) { rest } else { line }
}

/// Runs a `cmd_*` function, a skill or a server's prompt.
fn command(repl, line) {
    import "repl/servers" as servers;
    let word = line.split()[0];
    let rest = line.sub_string(word.len()).trim();
    if ":" in word { servers::learn(word.sub_string(1).split(":")[0]); }
    let found = meant(word);
    if found == () && ":" in word {
        import "std/skills" as skills;
        let named = skills::named(word.sub_string(1));
        if named != () { return use_skill(repl, named, rest); }
    }
    if found == () {
        let extension = #{ "/goal": "goal", "/every": "every", "/watch": "watch", "/bg": "background", "/memory": "memory" }[word];
        if extension != () { throw `${word} is off; run: ${listing("brand").command} extension enable ${extension}, and then /reload`; }
        let near = fitting(word);
        let hint = if near.is_empty() { listing("other names")[word] ?? "/help lists them" } else { near.map(|it| it.value).join(" or ") + "?" };
        throw `there is no command ${word}; ${hint}`;
    }
    let name = found.value.sub_string(1);
    if found.is_skill { return use_skill(repl, skill(name), rest); }
    if found.prompt != () {
        let filled = servers::fill(found.prompt, rest);
        repl.attachments = (repl.attachments ?? []) + filled.images.map(|it| #{ image: it });
        look::note(look::first_line(filled.text).shorten(200));
        return send(repl, filled.text, "");
    }
    let said = run_hook("cmd_" + name.replace("-", "_"), rest);
    if type_of(said) == "string" { show(said.shorten(500000)); }
}

/// The command that a word such as /help stands for. A start that fits only one name will do.
fn meant(word) {
    let near = fitting(word);
    near.find(|it| it.value == word) ?? if near.len() == 1 { near[0] }
}

private fn fitting(word) {
    let near = commands(#{ "/": "/help", "/exit": "/quit" }[word] ?? word);
    if near.is_empty() && "-" in word { commands(`${word}`.replace("-", "_")) } else { near }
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
    line[0] !in ['!', '='] && !(line[0] == '/' && is_command(line)) && line.find_all(`(?:^|[\s(])@\S`).is_empty()
}

/// Sends a message, with each @file that exists and the output of earlier !commands.
fn message(repl, line) {
    // In a terminal, a backslash and Enter begin another line.
    if !repl.in_editor { line.replace("\\\n", "\n"); }
    send(repl, line, line);
}

private fn send(repl, line, typed) {
    import "repl/turn" as turn;
    let files = repl.attachments ?? [];
    repl.attachments = [];
    let seen = [];
    for word in typed.find_all(`(?:^|[\s(])@((?:"[^"]+"|'[^']+')(?:#L[\dL-]+)?|(?:\\ |\S)+)`) {
        let path = word.replace_all(`^["'](.*)["'](#L.*)?$`, "$1$2").replace_all(`\\ `, " ");
        if !exists(path) { path = path.find_all("^(.*?)[.,;:!?)]*$")[0]; }
        if path == "" || path in seen { continue; }
        seen.push(path);
        try { files += mentioned(path); } catch (error) { repl.draft = typed; throw error; }
    }
    for file in files.filter(|it| it.text != ()) { line += "\n\n" + tagged("file", file.name, file.text); }
    turn::take(repl, line + (repl.shell_output ?? ""), #{ images: files.filter(|it| it.image != ()).map(|it| it.image) });
    repl.shell_output = "";
}

/// What an @mention attaches: a file, a server's resource as SERVER:URI, or nothing.
private fn mentioned(path) {
    import "repl/servers" as servers;
    let file = path.replace_all(`#L?\d+(?:-L?\d+)?$`, "");
    let files = if exists(path) || exists(file) { [contents(path, file) + #{ name: path }] } else { servers::attachments(path) };
    if !files.is_empty() {
        look::note(`attached ${path}`);
    } else if "." in path || "/" in path {
        look::note(`there is no file ${path}, so nothing is attached`);
    }
    files
}

// `path` may be `file` with lines after it, as in a.py#L2-3.
private fn contents(path, file) {
    if exists(path) { file = path; }
    let whole = read_attachment(file);
    if file.ends_with(".ipynb") { import "std/notebook" as notebook; whole.text = notebook::as_cells(whole.text) ?? whole.text; }
    let range = path.sub_string(file.len()).find_all(`\d{1,9}`).map(|it| max(parse_int(it), 1));
    if range.is_empty() || whole.text == () { return whole; }
    let lines = whole.text.find_all(`.*\n|.+`);
    if range[0] > lines.len() || range[-1] < range[0] { throw `${path} names no lines: ${file} has ${lines.len()}`; }
    #{ text: lines.extract(range[0] - 1, range[-1] - range[0] + 1).join("") }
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
        import "repl/servers" as servers;
        return (find_paths(word.sub_string(1)) + servers::resources(word.sub_string(1))).map(|path| if " " in path { `@"${path}"` } else { "@" + path });
    }
    if before.starts_with("/") && word == before { return commands(word); }
    if before.starts_with("!") || before.starts_with("/add-dir ") { return if word == before { [] } else { find_paths(word) }; }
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
        "effort" => ["default", "low", "medium", "high"],
        "theme" => listing("themes") + ["light", "dark"],
        "agents" => agents().map(|it| it.name),
        "login" => listing("providers").map(|it| it.name),
        "doc" => apropos("").map(|it| it.name),
        "resume" => conversations(20).map(|it| it.id),
        "model" => { import "repl/models" as models; models::known() + listing("models") }
        _ => (skills().find(|it| it.name == name)?.args ?? #{}).keys().map(|it| it + "="),
    }
}

/// The commands, skills and servers' prompts that begin with `start`, each with its `value` and `help`.
fn commands(start) {
    import "repl/servers" as servers;
    let all = [];
    let skill_names = skills().map(|it| it.name);
    for it in listing("commands") {
        // A user's skill wins over a shipped extension's command.
        let name = if it.gives_way { `${it.name}`.replace("_", "-") } else { it.name };
        if it.gives_way && name in skill_names { continue; }
        all.push(#{ value: "/" + name, help: it.help, is_skill: false });
    }
    let taken = all.map(|it| it.value);
    for it in skills() {
        let value = "/" + it.name;
        if value !in taken { all.push(#{ value: value, help: it.description, is_skill: true }); }
    }
    for it in servers::prompts() { all.push(#{ value: it.command, help: it.description, is_skill: false, prompt: it }); }
    all.retain(|it| it.value.starts_with(start));
    for at in 0..all.len() { all[at].help = look::first_line(all[at].help); }
    all
}

/// The footer while a command's name is being typed.
fn command_hints(repl, start) {
    let fitting = commands(start);
    let most = max(min(repl.rows - 6, 8), 1);
    let room = fitting.extract(0, most).reduce(|widest, it| max(widest, it.value.len()), 0);
    let rows = fitting.extract(0, most).map(|it| ["  ", paint(look::padded(it.value, room + 2), "accent"), paint(it.help, "dim")]);
    if fitting.len() > most { rows.push(paint("  " + fitting.extract(most).map(|it| it.value).join(" "), "dim")); }
    rows
}

private fn tagged(tag, name, text) { `<${tag} name=${to_json(name)}>` + "\n" + text + `${"\n"}</${tag}>` }
