// Matches commands against the prefixes of `allow_shell`.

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
        if type_of(prefix) == "map" {
            let words = part.words;
            if "*" in prefix.pattern && "find" in words && ("-delete" in words || !find_actions(words).is_empty()) { continue; }
            if fits_pattern(joined(words), prefix.pattern) { return true; }
            while !words.is_empty() && words[0] in ["timeout", "nice", "nohup", "stdbuf"] { words = wrapped_by(words); }
            if !words.is_empty() && fits_pattern(joined(words), prefix.pattern) { return true; }
            continue;
        }
        let wanted = words_of(prefix);
        let count = wanted.len();
        if count > 0 && part.words.extract(0, count) == wanted && false !in part.literal.extract(0, count) {
            return true;
        }
    }
    false
}

// A line's commands, less those that only move within the project or filter what the others print.
private fn main_parts(command, parsed, prefixes) {
    let folder = cwd();
    let parts = [];
    let cats_only_quote = cats_only_quote(command, parsed);
    for part in parsed.commands {
        if cats_only_quote && part.words == ["cat"] && part.assignments.is_empty() { continue; }
        let is_plain = part.assignments.is_empty() && false !in part.literal && !starts_with_any(part, prefixes);
        // A redirection could feed a filter any file.
        if is_plain && "<" !in command && is_filter(part.words) { continue; }
        if is_plain && part.words.len() == 2 && part.words[0] == "cd" && part.words[1] != "-" {
            let given = part.words[1];
            // The shell undoes `link/..` by its text, and an earlier `cd` may not have run.
            let is_clear = given.starts_with("/") || folder == cwd();
            folder = if is_clear && ".." !in given { real_path(given) };
            if folder != () && (folder + "/").starts_with(project_root() + "/") { continue; }
        }
        parts.push(part);
    }
    parts
}

// Whether each bare `cat` is one of "$(cat <<'EOF' … EOF)", which only quotes its text.
private fn cats_only_quote(command, parsed) {
    if "<<" !in command { return false; }
    let quotes = 0;
    for part in parsed.commands {
        for (word, at) in part.words {
            if part.literal[at] || word.find_all(`(?s)^\$\(cat <<-?'\w+'\n.*\)$`).is_empty() { continue; }
            let around = command.split(word, 2);
            if around.len() == 2 { command = around[0] + around[1]; quotes += 1; }
        }
    }
    "<" !in command && parsed.commands.filter(|it| it.words == ["cat"]).len() == quotes && parsed.commands.len() > quotes
}

// Whether a command reads no file and writes none. It runs unconfined, so it must not be able to show a key file.
private fn is_filter(words) {
    if words.is_empty() { return false; }
    if words[0] == "echo" { return true; }
    let options = plain_filters()[words[0]];
    if options == () { return false; }
    let others = words.extract(1).filter(|word| word.find_all(`^(?:${options})$`).is_empty());
    others.is_empty() || (words[0] == "grep" && others.len() == 1 && !others[0].starts_with("-"))
}

private fn prefix_of(words) {
    if words.is_empty() { return; }
    if words.len() == 2 && words[0] in ["source", "."] && words[1].ends_with("/bin/activate") { return joined(words); }
    // A project's own copy of a program has the prefixes of that program.
    let folder = words[0].find_all(`^(?:\./)?(?:\.?v?env/bin|node_modules/\.bin|vendor/bin)/`).get(0);
    if folder != () {
        words[0] = words[0].sub_string(folder.len());
        let prefix = prefix_of(words);
        return if prefix != () { folder + prefix };
    }
    let count = 0;
    for known in usual_prefixes() {
        let wanted = known.split(" ");
        let is_open = wanted[-1] == "_";
        if is_open { wanted.pop(); }
        if words.extract(0, wanted.len()) == wanted { count = max(count, wanted.len() + if is_open { 1 } else { 0 }); }
    }
    let prefix = words.extract(0, count);
    if count == 0 || prefix.len() < count || prefix[-1].find_all(`^\w[\w.:/-]*$`).is_empty() { return; }
    // What these run is up to their next words.
    if prefix[-1] !in shells() + interpreters() + wrappers() + ["run", "config"] || prefix[0] == "cargo" { joined(prefix) }
}
