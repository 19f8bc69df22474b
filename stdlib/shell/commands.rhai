// Finds every command that a line runs, behind wrappers and nested shells too.

// `runs` has the words of each command, and of each command that one of those starts.
// `targets` has the files that are redirected into, and `moves` says whether there is a `cd`.
private fn unfold(command) {
    let line = #{ runs: [], targets: [], understood: true, moves: false,  words_left: 2000 };
    line.take_in(command);
    let next = 0;
    while next < line.runs.len() {
        let words = line.runs[next];
        let program = name_of(words[0]);
        next += 1;
        if program in ["cd", "pushd"] { line.moves = true; }
        let script = script_of(words);
        if script != () {
            line.take_in(script);
        } else if program == "find" {
            for action in find_actions(words) { line.add_run(action); }
        } else if program in wrappers() {
            line.add_run(wrapped_by(words));
        }
    }
    line
}

private fn take_in(script) {
    if !this.spend(script.len() / 100) { return; }
    let parsed = parse_shell(script);
    if !parsed.understood || !this.spend(parsed.commands.len() + parsed.writes.len()) { this.understood = false; }
    if this.words_left < 0 { return; }
    for part in parsed.commands { this.add_run(part.words); }
    for write in parsed.writes { this.targets.push(write.target); }
}

private fn add_run(words) {
    if !words.is_empty() && this.spend(words.len()) { this.runs.push(words); }
}

// A line too long to judge quickly counts as not understood.
private fn spend(count) {
    this.words_left -= count;
    if this.words_left < 0 { this.understood = false; }
    this.words_left >= 0
}

// The command line that is given to `eval`, `sh -c` or `env -S`, if any.
private fn script_of(words) {
    let program = name_of(words[0]);
    if program == "eval" { return joined(words.extract(1)); }
    if program == "env" && words.get(1) == "-S" { return joined(words.extract(2)); }
    if program !in shells() { return; }
    for (word, index) in words {
        if has_flag([word], "c") { return operands([program] + words.extract(index + 1)).get(0); }
    }
}

// The words of the wrapped command, if any.
private fn wrapped_by(words) {
    let program = name_of(words[0]);
    if program == "command" && words.get(1) in ["-v", "-V"] { return []; }
    let start = first_operand(words) + if program == "timeout" { 1 } else { 0 };
    while start < words.len() && "=" in words[start] { start += 1; }
    if start >= words.len() { return []; }
    let inner = words.extract(start);
    if program == "xargs" && !has_option(words.extract(0, start), "-I") { inner.push("{}"); }
    inner
}

private fn find_actions(words) {
    let actions = [];
    let action = ();
    for word in words {
        if action == () {
            if word in ["-exec", "-execdir", "-ok", "-okdir"] { action = []; }
        } else if word in [";", "+"] && !action.is_empty() {
            actions.push(action);
            action = ();
        } else {
            action.push(word);
        }
    }
    actions
}
