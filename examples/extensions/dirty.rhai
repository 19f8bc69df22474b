//! Asks before a conversation begins on top of uncommitted changes. With nobody to ask, it refuses.

fn on_start(run) {
    if run.subagent || !run.first || exec(["git", "status", "--porcelain"]).stdout == "" { return; }
    if ask("There are uncommitted changes.", ["Stop", "Go on"]) != "Go on" { deny("commit or stash your changes first") }
}
