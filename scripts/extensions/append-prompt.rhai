//! Adds `append_system_prompt` under [script], or the flag of that name, to the system prompt.
//! @when script.append_system_prompt

fn on_start(run) {
    if !run.subagent { run.system += "\n\n" + config().script.append_system_prompt; }
}
