// Matches commands against the prefixes of `allow_shell` and `deny_shell`.

// `git push *` and Claude Code's `Bash(git push:*)` mean `git push`.
private fn words_of(prefix) {
    if prefix.starts_with("Bash(") && prefix.ends_with(")") { prefix.crop(5, prefix.len() - 6); }
    if prefix.ends_with("*") && !prefix.ends_with("/*") { prefix.pop(if prefix.ends_with(":*") { 2 } else { 1 }); }
    if "'" !in prefix && "\"" !in prefix { return prefix.split(); }
    let parsed = parse_shell(prefix);
    if parsed.understood && parsed.commands.len() == 1 { parsed.commands[0].words } else { prefix.split() }
}

private fn starts_with_any(part, prefixes) {
    for prefix in prefixes {
        let wanted = words_of(prefix);
        let count = wanted.len();
        if count > 0 && part.words.extract(0, count) == wanted && false !in part.literal.extract(0, count) {
            return true;
        }
    }
    false
}

// Whether `words` run the wanted program with the wanted subcommands, and have the wanted options anywhere.
private fn is_call_of(words, wanted) {
    if name_of(words[0]) != name_of(wanted[0]) { return false; }
    let next = 1;
    for want in wanted.extract(1) {
        if want.starts_with("-") {
            if !has_spelling_of(words, want) { return false; }
            continue;
        }
        // Any option may take a value, so a word that follows one is passed over too.
        while next < words.len() && words[next] != want {
            if !is_option(words[next]) && !may_take_value(words[next - 1]) { return false; }
            next += 1;
        }
        if next == words.len() { return false; }
        next += 1;
    }
    true
}

private fn is_option(word) { word.starts_with("-") || word.starts_with("+") }

private fn may_take_value(word) { word.starts_with("-") && "=" !in word && !word.starts_with("--no-") }

// `-rf` is also spelled `-fr` and `-r -f`, and `--force` is also `--force=yes`.
private fn has_spelling_of(words, option) {
    if option in words || has_option(words, option + "=") { return true; }
    if option.starts_with("--") || option.len() > 4 { return false; }
    for letter in option.sub_string(1) {
        if !has_flag(words, letter) { return false; }
    }
    true
}

// The last resort for a line that was not understood: whether its text has the wanted words in order.
private fn mentions(command, wanted) {
    for mark in ["\\\n", "\\", "'", "\""] { command.remove(mark); }
    for mark in ["\n", "\r", "\t", ";", "&", "|", "(", ")", "`", "<", ">", "/"] { command.replace(mark, " "); }
    let text = ` ${command} `;
    let position = 0;
    for want in wanted {
        position = text.index_of(` ${name_of(want)} `, position);
        if position < 0 { return false; }
    }
    true
}
