//! Turns a typed `/skill arguments` into the message for the model, in the REPL and on the command line.

/// The message that a line stands for, or `()` if it does not start with a skill's command.
/// @param line: string Such as `/commit scope=docs`.
/// @returns string
fn expand(line) {
    let word = line.split().get(0) ?? "";
    let found = if word.starts_with("/") { named(word.sub_string(1)) };
    if found != () { message(found, line.sub_string(word.len()).trim()).text }
}

/// The skill of this name, which may be a long one such as `PACKAGE:NAME`, or `()`.
/// @param name: string Without the slash.
/// @returns Skill
fn named(name) {
    try { return skill(name); } catch { return; }
}

/// A skill's instructions with its arguments, which are given as name=value or name="two words"; one may go unnamed.
/// @param skill: Skill
/// @param rest: string What follows its command.
/// @returns map The `text`, and the names of the arguments that are `missing`.
fn message(skill, rest) {
    // Only the skill's own text may run a command or attach a file, so those marks are hidden in what was typed.
    rest = rest.replace_all("([!@])", "$1\uE000");
    let args = #{};
    for pair in rest.find_all(`(?:^|\s)([\w-]+=(?:"[^"]*"|\S*))`) {
        let parts = pair.split("=", 2);
        if parts[0] !in skill.args { continue; }
        args[parts[0]] = parts[1].find_all(`^"([^"]*)"$`).get(0) ?? parts[1];
        rest.replace(pair, "");
    }
    rest.trim();
    if skill.args.len() == 1 && args.is_empty() && rest != "" { args[skill.args.keys()[0]] = rest; rest = ""; }
    let files = if skill.folder == () { "" } else { `, whose files are in ${skill.folder}` };
    let text = filled(skill.read(args, rest)) + `${"\n\n"}[This is the skill ${skill.name}${files}]`;
    #{ text: text, missing: skill.args.keys().filter(|name| name !in args) }
}

// Puts each inline command's output in its place, and adds each @file. Both are calls, so they pass the gate.
private fn filled(text) {
    let files = "";
    for path in text.find_all(`(?:^|\s)@([\w./~-]*\w)`) {
        if exists(path) { files += `${"\n\n"}<file name=${to_json(path)}>${"\n"}${called("read_file", #{ path: path })}${"\n"}</file>`; }
    }
    let done = "";
    for inline in text.find_all("(?m)(?:^|[\\s(:])(!`[^`\\n]+`)") {
        let parts = text.split(inline, 2);
        let command = inline.sub_string(2, inline.len() - 3).replace_all("\uE000", "");
        done += parts[0].replace_all("\uE000", "") + called("run_shell", #{ command: command });
        text = parts[1];
    }
    done + text.replace_all("\uE000", "") + files
}

private fn called(name, args) {
    try {
        let result = tool(name).run(args);
        if type_of(result) == "string" { return result; }
        return trim(result.output) + if result.code == 0 { "" } else { ` [exit code ${result.code}]` };
    } catch (error) {
        return `[${args.command ?? args.path}: ${error}]`;
    }
}
