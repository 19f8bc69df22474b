//! Judges shell commands by their text, to save prompts and to give clear refusals.
//!
//! A command that `only_reads` still runs confined, so a wrong guess there changes no file.
//! Each list is a function of its own: override one in `scripts/std/shell.rhai` in your home.

/// Whether a command seems only to look at things, so that it can run confined with no prompt.
/// @param command: string A bash command line.
/// @returns bool True if every part is a known reader and writes at most to scratch files.
fn only_reads(command) {
    let line = unfold(command);
    if !line.understood { return false; }
    for target in line.targets {
        if !is_scratch(target, command) { return false; }
    }
    for words in line.runs {
        let paths = written_by(words);
        if paths.is_empty() && !is_reader(words, command) { return false; }
        for path in paths {
            if !is_scratch(path, command) { return false; }
        }
    }
    true
}

/// Why a command is sure to write. Writing under `$TMPDIR` or to `/dev/null` does not count.
/// @param command: string A bash command line.
/// @returns string A short reason, or `()` if it may well write nothing.
fn why_writes(command) {
    let line = unfold(command);
    if !line.understood { return; }
    // After `cd "$TMPDIR"` or `find "$TMPDIR" | xargs`, a relative name may be a scratch file.
    let uses_scratch = "TMPDIR" in command || "mktemp" in command;
    let may_be_in_scratch = uses_scratch && (line.moves || "xargs" in command || "-exec" in command);
    for target in line.targets {
        if is_lasting(target, may_be_in_scratch) { return `it redirects output to ${target}`; }
    }
    for words in line.runs {
        for path in written_by(words) {
            if is_lasting(path, may_be_in_scratch) { return "`" + title(words) + "` changes files"; }
        }
    }
}

/// Whether every part of a command starts with the words of one of the prefixes.
/// A redirection into a file, an assignment or unknown syntax never matches.
/// @param command: string A bash command line.
/// @param prefixes: array Word prefixes, such as `"cargo test"`.
/// @returns bool True if the prefixes cover the whole command.
fn allowed_by(command, prefixes) {
    if prefixes.is_empty() { return false; }
    let parsed = parse_shell(command);
    if !parsed.understood || parsed.commands.is_empty() { return false; }
    for write in parsed.writes {
        if write.target != "/dev/null" { return false; }
    }
    for part in parsed.commands {
        if !part.assignments.is_empty() || !starts_with_any(part, prefixes) { return false; }
    }
    true
}

/// The prefix that some part of a command matches, behind paths, wrappers and options too.
/// It sees only the text: a script or a variable can still run what is denied.
/// @param command: string A bash command line.
/// @param prefixes: array Word prefixes, such as `"git push"`.
/// @returns string The prefix that matched, or `()`.
fn denied_by(command, prefixes) {
    if prefixes.is_empty() { return; }
    let line = unfold(command);
    for prefix in prefixes {
        let wanted = words_of(prefix);
        if wanted.is_empty() { continue; }
        for words in line.runs {
            if is_call_of(words, wanted) { return prefix; }
        }
        if !line.understood && mentions(command, wanted) { return prefix; }
    }
}
