//! Questions to git about the working folder. No call runs the repository's hooks or its diff programs.

/// Run git. A failure throws, with git's own words.
/// @param args: [string] Such as `["log", "-1"]`.
/// @returns string What it printed.
fn output(args) {
    let ran = exec(["git", "-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false"] + args);
    if ran.code != 0 { throw "git failed: " + ran.stderr.split("\n")[0]; }
    ran.stdout
}

/// The tracked files that were added or changed since a commit, whether or not the change is committed.
/// @param base: string A commit, such as `HEAD` or `main`.
/// @returns [string] Their paths from the working folder.
fn changed_files(base) {
    let names = output(["diff", "--name-only", "-z", "--relative", "--diff-filter=d", "--end-of-options", base, "--"]);
    names.split("\x00").filter(|name| name != "")
}

/// How a file has changed since a commit.
/// @param base: string A commit.
/// @param path: string A file or a folder.
/// @returns string A unified diff.
fn diff(base, path) {
    let as_text = ["--no-color", "--no-ext-diff", "--no-textconv", "--relative"];
    output(["--literal-pathspecs", "diff"] + as_text + ["--end-of-options", base, "--", path])
}

/// The project's branch, or the start of its commit if it is on none. No program is run.
/// @returns string Or `()` outside a repository.
fn branch() {
    let folder = `${project_root()}/.git`;
    if !exists(folder) { return; }
    try {
        // In a linked worktree, .git is a file that names the folder.
        if !exists(`${folder}/HEAD`) { folder = read_text(folder).find_all("gitdir: (.*)")[0]; }
        let head = read_text(`${if folder.starts_with("/") { "" } else { project_root() + "/" }}${folder}/HEAD`);
        // Every start comes here, and a regular expression is slow to compile.
        head.trim();
        return head.split("ref: refs/heads/").get(1) ?? head.sub_string(0, 7);
    } catch { return; }
}
