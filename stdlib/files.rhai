//! Choosing files, and showing them to a model. In a list of globs, one that starts with `!` leaves files out.

import "std/text" as text;

/// The files that match, except those that git ignores.
/// @param globs: [string] Such as `["src/**/*.rs", "!src/generated/**"]`.
/// @returns [string] Their paths, in order, each once.
fn find(globs) {
    let paths = [];
    for pattern in globs {
        if !pattern.starts_with("!") { paths += glob(pattern); }
    }
    paths.sort();
    paths.dedup();
    paths.filter(|path| !is_left_out_by(globs, path))
}

/// The paths of a list that match. They need not exist.
/// @param paths: [string]
/// @param globs: [string] With only `!` globs, every other path matches.
/// @returns [string] Those paths, in the order given.
fn select(paths, globs) {
    let wanted = globs.filter(|pattern| !pattern.starts_with("!"));
    let is_wanted = |path| wanted.is_empty() || wanted.some(|pattern| matches_glob(path, pattern));
    paths.filter(|path| is_wanted.call(path) && !is_left_out_by(globs, path))
}

/// Files as text for a prompt.
/// @param paths: [string]
/// @returns string Each file's path, then its content in a code fence.
fn quote(paths) {
    let quoted = [];
    for path in paths { quoted.push(path + ":\n" + text::fence(read_text(path))); }
    quoted.join("\n\n")
}

private fn is_left_out_by(globs, path) {
    globs.some(|pattern| pattern.starts_with("!") && matches_glob(path, pattern.sub_string(1)))
}
