//! Adds the branch and the project's MEMORY.md to the first message of a conversation.

fn on_start(run) {
    if !run.first { return; }
    let branch = exec(["git", "branch", "--show-current"]).stdout.trim();
    if branch != "" { run.task += `${"\n\n"}[The branch is ${branch}.]`; }
    let memory = real_path(`${run.root}/MEMORY.md`);
    if memory == `${run.root}/MEMORY.md` { run.task += "\n\nFrom MEMORY.md:\n" + read_text(memory); }
}
