// The lists of programs and options that the rules go by.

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
        "sqlite3", "system(", "print >", "urllib", "requests.", "httpx", "http.", "socket", "fetch(",
        "setup.py", "manage.py",
    ]
}

/// Filters that may stand beside an allowed command, each with a regex of the words that it may be given.
/// @returns map Regexes, by program.
fn plain_filters() {
    let counts = `-[ncq]?\+?\d*|\+?\d+`;
    #{ head: counts, tail: counts, wc: "-[lwcm]+", sort: "-[nruhfV]+", uniq: "-[cdui]+", cat: "-n", "true": "",
       grep: `-[ivEFcnwxoq]+|-[ABCm]\d+` }
}

/// What "always" may offer as a prefix. `_` stands for the command's next word.
/// @returns array Prefixes.
fn usual_prefixes() {
    [
        "cargo _", "git _", "go _", "make _", "just _", "npm _", "npm run _", "npx _", "pnpm _", "pnpm run _", "yarn _",
        "yarn run _", "bun _", "bun run _", "deno _", "pip _", "uv _", "uv run _", "uv pip _", "poetry _",
        "poetry run _", "python -m _", "python3 -m _", "dotnet _", "mvn _", "gradle _", "./gradlew _", "mix _", "gh pr _",
        "gh issue _", "pytest", "tox", "ruff", "mypy", "black", "tsc", "eslint", "prettier", "jest", "vitest", "rspec",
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
