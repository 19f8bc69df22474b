//! Replaces each `!{command}` in the first line of your message by that command's output.

fn on_start(run) {
    // A subagent's task is a model's text, and later lines may be an attached file's.
    if run.subagent { return; }
    for command in run.task.split("\n")[0].find_all(`!\{([^}]+)\}`) {
        // Through the tool, so that the policy judges it.
        let ran = tool("run_shell").run(#{ command: command });
        run.task.replace("!{" + command + "}", ran.output.trim());
    }
}
