// Says whether one command reads or writes.

private fn is_reader(words, command) {
    let program = installed_name(words[0]);
    if program == "find" { return !has_option(words, "-fprint") && "-fls" !in words; }
    if program == "sed" && ("/w " in command || "'w " in command) { return false; }
    if program in readers() || script_of(words) != () { return true; }
    if program == "git" { return git_effect(words) == "reads" && !has_option(words, "--output="); }
    if program in wrappers() { return program !in risky_wrappers(); }
    if program in compressors() { return true; }
    if program == "tar" { return tar_mode(words) == "t"; }
    if program == "unzip" { return has_flag(words, "l") || has_flag(words, "p"); }
    if words.len() == 2 && words[1] in ["--version", "--help"] { return "/" !in program; }
    if program in ["pip", "pip3"] { return lists_packages(words.extract(1)); }
    if program !in interpreters() { return false; }
    if words.get(1) == "-m" { return words.get(2) in python_readers() || (words.get(2) == "pip" && lists_packages(words.extract(3))); }
    // Its program is in its own words, unless that comes on stdin.
    let text = if "<<" in command || operands(words).is_empty() || "-" in words { command } else { joined(words) };
    for sign in signs_of_effects() {
        if sign in text { return false; }
    }
    if !text.find_all(`printf?\b[^;{}]*>\s*"|open\b[^;]*["']>`).is_empty() { return false; }
    true
}

private fn lists_packages(words) {
    words.get(0) in ["list", "show", "freeze", "check"] && "--outdated" !in words && "-o" !in words
}

// The paths that a command is sure to change. "." stands for the project.
private fn written_by(words) {
    let program = installed_name(words[0]);
    if words.len() == 1 || "--help" in words || "--version" in words { return []; }
    if program in writers() { return operands(words); }
    if program in last_argument_writers() { return if "-t" in words { value_of(words, "-t") } else { [words[-1]] }; }
    if program in compressors() { return if prints_archive(words) { [] } else { operands(words) }; }
    switch program {
        "git" if git_effect(words) == "writes" => value_of(words.extract(0, first_operand(words)), "-C").or_project(),
        "sed" | "perl" if edits_in_place(words) => [words[-1]],
        "sort" => value_of(words, "-o"),
        "uniq" => operands(words).extract(1),
        "find" if "-delete" in words => operands(words.extract(0, 2)).or_project(),
        "tar" if tar_mode(words) == "x" => value_of(words, "-C").or_project(),
        "dd" => value_of(words, "of="),
        _ => [],
    }
}

private fn or_project() { if this.is_empty() { ["."] } else { this } }

// "reads", "writes", or () if it is not clear.
private fn git_effect(words) {
    let given = operands(words);
    let action = given.get(0);
    if action == () || action in git_readers() { return "reads"; }
    if action in git_writers() {
        let is_dry_run = "--dry-run" in words || (action != "commit" && has_flag(words, "n"));
        return if !is_dry_run { "writes" } else if action == "clean" { "reads" };
    }
    let listings = git_listings()[action];
    if listings == () { return; }
    for word in words {
        if word in listings { return "reads"; }
    }
    // `git branch` lists and `git config user.name` prints; one more word changes something.
    let most_words = switch action { "stash" => 0, "config" => 2, _ => 1 };
    if given.len() <= most_words && !has_option(words, "--unset") { return "reads"; }
    if action in ["branch", "tag", "stash", "config"] && !has_flag(words, "l") { "writes" }
}

private fn edits_in_place(words) {
    for word in words {
        if word.starts_with("--in-place") { return true; }
        for flags in ["-i", "-pi", "-ni", "-Ei", "-ri"] {
            if word.starts_with(flags) { return true; }
        }
    }
    false
}

private fn prints_archive(words) {
    has_flag(words, "c") || has_flag(words, "l") || has_flag(words, "t")
        || "--stdout" in words || "--list" in words || "--test" in words
}

// "t" if tar lists or prints, "x" if it extracts.
private fn tar_mode(words) {
    if words.len() > 1 && !words[1].starts_with("-") { words[1] = "-" + words[1]; }
    if has_flag(words, "t") || has_flag(words, "O") || "--list" in words || "--to-stdout" in words { return "t"; }
    if has_flag(words, "x") || "--extract" in words { "x" }
}

private fn title(words) {
    let program = name_of(words[0]);
    if program == "git" { `git ${operands(words)[0]}` } else { program }
}
