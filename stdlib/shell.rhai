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

// The lists

/// Programs and builtins that only read, unless `written_by` finds an argument that says otherwise.
/// @returns array Program names.
fn readers() {
    [
        "ls", "cat", "head", "tail", "grep", "egrep", "fgrep", "rg", "ag", "fd", "tree", "wc", "stat", "file",
        "cd", "pwd", "echo", "printf", "sort", "uniq", "cut", "tr", "sed", "diff", "cmp", "comm", "jq", "yq", "tee",
        "tac", "nl", "rev", "paste", "join", "column", "fold", "fmt", "expand", "shuf", "seq", "expr", "bc", "iconv",
        "od", "xxd", "hexdump", "strings", "nm", "objdump", "readelf", "ldd", "size", "base64", "zcat", "zgrep",
        "bzcat", "xzcat", "zipinfo", "cksum", "md5sum", "sha1sum", "sha256sum", "sha512sum", "shasum", "b2sum",
        "du", "df", "readlink", "realpath", "basename", "dirname", "getfacl", "lsattr", "which", "whereis", "type",
        "id", "whoami", "groups", "uname", "hostname", "arch", "nproc", "date", "uptime", "free", "ps", "pgrep",
        "locale", "getconf", "printenv", "cloc", "tokei", "less", "more", "bat", "mktemp", "sleep", "yes", "wait",
        "true", "false", ":", "test", "[", "[[", "((", "read", "mapfile", "set", "shopt", "export", "local", "declare",
        "unset", "shift", "pushd", "popd", "break", "continue", "exit",
    ]
}

/// Interpreters, which count as readers unless the command shows one of `signs_of_effects`.
/// @returns array Program names.
fn interpreters() { ["python", "python3", "awk", "gawk", "mawk", "perl", "ruby", "node"] }

/// Text that suggests that an interpreter's program writes, or uses the network.
/// @returns array Pieces of text.
fn signs_of_effects() {
    [
        "'w'", "\"w\"", "'wb'", "\"wb\"", "'a')", "\"a\")", "'r+'", "\"r+\"", "write_text", "write_bytes", "writeFile",
        "appendFile", "File.write", ".to_csv(", ".save(", "shutil.", "os.remove", "os.open(", "unlink", "rmdir",
        "rmSync", "mkdir", "makedirs", "rename", "truncate", "chmod", "chown", "utime", "setxattr", ".touch(",
        "sqlite3", "system(", "print >", "> \"", "urllib", "requests.", "httpx", "http.", "socket", "fetch(",
        "setup.py", "manage.py",
    ]
}

/// Modules that `python -m` may run as a reader.
/// @returns array Module names.
fn python_readers() { ["json.tool", "ast", "dis", "tokenize", "pydoc", "platform", "site", "sysconfig", "base64"] }

/// Git commands that only read, whatever their arguments.
/// @returns array Subcommands.
fn git_readers() {
    [
        "status", "diff", "log", "show", "blame", "grep", "ls-files", "ls-tree", "rev-parse", "rev-list", "describe",
        "cat-file", "shortlog", "show-ref", "show-branch", "for-each-ref", "merge-base", "name-rev", "diff-tree",
        "diff-files", "diff-index", "range-diff", "cherry", "check-ignore", "check-attr", "count-objects", "archive",
        "whatchanged", "var", "version",
    ]
}

/// Git commands that change the repository, unless they are a dry run.
/// @returns array Subcommands.
fn git_writers() {
    [
        "add", "commit", "checkout", "switch", "restore", "reset", "merge", "rebase", "cherry-pick", "revert", "rm",
        "mv", "clean", "pull", "fetch", "gc", "prune", "repack", "am", "update-ref", "update-index",
    ]
}

/// Git commands that both list and change, each with the arguments that make it list.
/// @returns map Arrays of arguments, by subcommand.
fn git_listings() {
    let filters = ["-l", "--list", "--contains", "--no-contains", "--merged", "--no-merged", "--points-at"];
    #{
        branch: filters, tag: filters + ["-n", "-v"], stash: ["list", "show"], worktree: ["list"],
        config: ["-l", "--list", "list", "get", "--get", "--get-all", "--get-regexp"],
        remote: ["get-url"], reflog: ["show", "HEAD"], submodule: ["status", "summary"], notes: ["list", "show"],
    }
}

/// Programs that change the files that they are given.
/// @returns array Program names.
fn writers() { ["rm", "rmdir", "unlink", "shred", "mv", "mkdir", "mkfifo", "touch", "truncate", "tee"] }

/// Programs that change the file that is their last argument.
/// @returns array Program names.
fn last_argument_writers() { ["cp", "ln", "install", "chmod", "chown", "chgrp", "chattr", "setfacl", "setfattr"] }

/// Programs that replace a file with a packed or unpacked one, unless told to print it.
/// @returns array Program names.
fn compressors() { ["gzip", "gunzip", "bzip2", "bunzip2", "xz", "unxz", "zstd"] }

/// Programs that run their arguments as a command.
/// @returns array Program names.
fn wrappers() {
    ["env", "xargs", "timeout", "time", "nice", "ionice", "stdbuf", "command", "builtin", "exec"] + risky_wrappers()
}

/// Wrappers that never count as readers, since confinement defeats their purpose.
/// @returns array Program names.
fn risky_wrappers() { ["sudo", "doas", "nohup", "setsid"] }

/// Shells, whose `-c` argument is a command line.
/// @returns array Program names.
fn shells() { ["sh", "bash", "dash", "zsh", "ksh"] }

/// The options of a program whose value is the next word.
/// @param program: string A program's name.
/// @returns array Options.
fn options_with_values(program) {
    switch program {
        "git" => ["-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env", "--sort", "--format", "-f"],
        "env" => ["-u", "-C", "--unset", "--chdir"],
        "sudo" | "doas" => ["-u", "-g", "-C", "-D", "-h", "-p", "-R", "-T", "-U", "--user", "--group", "--chdir"],
        "xargs" => ["-I", "-n", "-P", "-L", "-d", "-E", "-s", "-a", "--max-args", "--max-procs", "--delimiter"],
        "timeout" => ["-s", "-k", "--signal", "--kill-after"],
        "nice" | "ionice" => ["-n", "-c", "--adjustment"],
        "stdbuf" => ["-i", "-o", "-e"],
        "time" => ["-f", "-o"],
        "exec" => ["-a"],
        "mkdir" | "mkfifo" => ["-m"],
        "touch" => ["-d", "-r", "-t"],
        "truncate" | "shred" => ["-s", "-r", "-n"],
        "uniq" => ["-f", "-s", "-w"],
        _ => [],
    }
}

// What a command line runs

// `runs` has the words of each command, and of each command that one of those starts.
// `targets` has the files that are redirected into, and `moves` says whether there is a `cd`.
private fn unfold(command) {
    let line = #{ runs: [], targets: [], understood: true, moves: false, words_left: 2000 };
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

// What one command does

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
    if program !in interpreters() { return false; }
    if words.get(1) == "-m" { return words.get(2) in python_readers(); }
    for sign in signs_of_effects() {
        if sign in command { return false; }
    }
    true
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
        return if is_dry_run { () } else { "writes" };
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

// Paths

private fn is_sink(path) {
    path in ["/dev/null", "/dev/stdout", "/dev/stderr", "-"] || path.starts_with("/dev/fd/") || path.starts_with(">(")
}

// Whether a path is probably one that a confined command may write.
private fn is_scratch(path, command) {
    if is_sink(path) { return true; }
    if ".." in path { return false; }
    path.starts_with("$TMPDIR") || path.starts_with("${TMPDIR") || (path.starts_with("$") && "mktemp" in command)
}

// Whether a path is surely not one of those. A variable may hold anything.
private fn is_lasting(path, may_be_in_scratch) {
    if is_sink(path) || path.starts_with("$") || path.starts_with("`") { return false; }
    path.starts_with("/") || path.starts_with("~") || !may_be_in_scratch
}

private fn name_of(path) { if "/" in path { path.split("/")[-1] } else { path } }

// `/usr/bin/ls` is `ls`, while `./ls` could be anything.
private fn installed_name(path) { if "bin/" in path { name_of(path) } else { path } }

// Words

private fn first_operand(words) {
    let with_values = options_with_values(name_of(words[0]));
    let index = 1;
    while index < words.len() && words[index].starts_with("-") {
        index += if words[index] in with_values { 2 } else { 1 };
    }
    index
}

// The arguments that are neither options nor their values.
private fn operands(words) {
    let with_values = options_with_values(name_of(words[0]));
    let found = [];
    let is_value = false;
    for word in words.extract(1) {
        if !is_value && !word.starts_with("-") { found.push(word); }
        is_value = !is_value && word in with_values;
    }
    found
}

// An option's value, attached or in the next word, in an array that is empty if there is none.
private fn value_of(words, option) {
    for (word, index) in words {
        if word == option { return words.extract(index + 1, 1); }
        if word.starts_with(option) { return [word.sub_string(option.len())]; }
    }
    []
}

private fn has_option(words, option) {
    for word in words {
        if word.starts_with(option) { return true; }
    }
    false
}

// Whether a one-letter option is given, alone or among others as in `-xzf`.
private fn has_flag(words, letter) {
    for word in words {
        if word.starts_with("-") && !word.starts_with("--") && letter in word && "/" !in word { return true; }
    }
    false
}

private fn joined(words) {
    let text = "";
    for (word, index) in words { text += if index == 0 { word } else { " " + word }; }
    text
}

// Prefixes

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
