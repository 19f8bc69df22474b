//! Runs eval's own chores, and its jobs.

/// Runs a bash script of ours, unconfined, and gives its output. Paths go in `args`, so that they stay text.
fn bash(script, args) {
    // Run from one of git's hooks, these would lead every call to the user's repository.
    let start = "unset GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE CDPATH; export GIT_LITERAL_PATHSPECS=1\n";
    let ran = exec(["bash", "-euo", "pipefail", "-c", start + script, "eval"] + args, #{ cwd: "/", confine: false, timeout_seconds: 1800 });
    if ran.code != 0 { throw trim(ran.stderr).split("\n")[0]; }
    ran.stdout
}

fn git(repository, args) { bash(`git -C "$@"`, [repository] + args) }

fn lines(text) { text.split("\n").filter(|line| line != "") }

/// A check may leave folders that cannot be written.
fn remove_tree(folder) { bash(`rm -rf "$1" 2>/dev/null || { chmod -R u+rwx "$1"; rm -rf "$1"; }`, [folder]); }

/// Starts a job for each item, `limit` at a time, and calls `finished(item, result)` as each ends.
/// Once that gives false, no more are started.
fn each(items, limit, start, finished) {
    let running = [];
    let next = 0;
    loop {
        while next < items.len() && running.len() < limit {
            running.push(#{ item: items[next], job: start.call(items[next]) });
            next += 1;
        }
        if running.is_empty() { return; }
        let ended = running.remove(wait_any(running.map(|it| it.job)));
        if finished.call(ended.item, ended.job.wait()) == false { next = items.len(); }
    }
}
