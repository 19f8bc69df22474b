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
    let text = skill.read(args, rest) + `${"\n\n"}[This is the skill ${skill.name}${files}]`;
    if "!`" in text { text += "\n[Commands written as !`…` have not been run. Run them first if you need their output.]"; }
    #{ text: text, missing: skill.args.keys().filter(|name| name !in args) }
}
