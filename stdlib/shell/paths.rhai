// Says which paths a confined command may write.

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
