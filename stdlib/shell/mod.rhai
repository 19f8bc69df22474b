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

/// Whether a command has git change its objects, refs or index, and not only a repository that the command makes.
/// @param command: string A bash command line.
/// @returns bool True for `git commit` and its kin.
fn changes_repository(command) {
    let line = unfold(command);
    if line.moves && ("TMPDIR" in command || "mktemp" in command) { return false; }
    let kin = git_writers() + ["branch", "tag", "stash", "notes", "bisect", "push"];
    for words in line.runs {
        if name_of(words[0]) != "git" || git_effect(words) == "reads" { continue; }
        // The first needs nothing of the sort, and the others need more.
        let action = operands(words)[0];
        if action in kin && action !in ["clean", "rebase", "am"] { return true; }
    }
    false
}

/// Whether every part of a command starts with the words of one of the prefixes.
/// A `cd` inside the project and plain filters, such as `tail -3`, may stand beside such parts.
/// A redirection into a file, an assignment or unknown syntax never matches.
/// @param command: string A bash command line.
/// @param prefixes: array Word prefixes, such as `"cargo test"`.
/// @returns bool True if the prefixes cover the whole command.
fn allowed_by(command, prefixes) {
    !prefixes.is_empty() && unmatched(command, prefixes).is_empty()
}

/// The parts of a command that keep it from being `allowed_by` the prefixes.
/// @param command: string A bash command line.
/// @param prefixes: array Word prefixes.
/// @returns [string] Each part's text.
fn unmatched(command, prefixes) {
    let parsed = parse_shell(command);
    if !parsed.understood { return [command]; }
    let parts = main_parts(command, parsed, prefixes);
    if parts.is_empty() { return [command]; }
    let left = [];
    for write in parsed.writes {
        if write.target != "/dev/null" { left.push(`> ${write.target}`); }
    }
    for part in parts {
        if !part.assignments.is_empty() { left.push(joined(part.assignments + part.words)); continue; }
        if !starts_with_any(part, prefixes) { left.push(joined(part.words)); }
    }
    left
}

/// The prefixes that would allow a command and others like it, such as `cargo test`.
/// @param command: string A bash command line.
/// @returns [string] None if no prefix is both safe and enough.
fn prefixes_for(command) {
    let prefixes = [];
    for part in main_parts(command, parse_shell(command), []) {
        let prefix = prefix_of(part.words);
        if prefix != () && prefix !in prefixes { prefixes.push(prefix); }
    }
    if allowed_by(command, prefixes) { prefixes } else { [] }
}

/// The prefix that some part of a command matches, behind paths, wrappers and options too.
/// It sees only the text: a script or a variable can still run what is denied.
/// @param command: string A bash command line.
/// @param prefixes: array Word prefixes, such as `"git push"`.
/// @returns string The prefix that matched, or `()`.
fn denied_by(command, prefixes) {
    denied_prefix(command, prefixes)
}


/// Whether a command fits a pattern as Claude Code reads one: `*` is any text, and a last ` *` may also be nothing.
/// @param command: string One command.
/// @param pattern: string Such as `git * main`.
/// @returns bool True if it fits.
fn fits_pattern(command, pattern) {
    for quote in ["'", "\""] { command.remove(quote); pattern.remove(quote); }
    command.matches_pattern(pattern) || (pattern.ends_with(" *") && (command + " ").matches_pattern(pattern))
}
