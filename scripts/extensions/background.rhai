//! Lets a subagent or a command run on while you talk. Its end wakes the agent.
//! @when script.background
//!
//! It needs nothing more. The agent starts such work when it sees fit, and so can you, with /bg TASK.
//! /ps lists it and stops it. Its calls are approved as any others are.

import "std/text" as text;

/// Like run_agent, but you go on at once. A message brings its answer, so do not wait or poll for it.
/// @tool
/// @interactive
/// @gate none
/// @tag observation
/// @param agent: string
/// @param task: string All that it needs to know.
fn background_agent(agent, task) {
    start_job(`The subagent ${agent}`, || "has answered:\n" + tool("run_agent").run(#{ agent: agent, task: task }))
}

/// Start a long command, such as a build, and go on at once. A message says how it ended, so do not wait or poll for it.
/// @tool
/// @interactive
/// @gate none
/// @param command: string
fn background_command(command) {
    start_job("`" + command.shorten(100) + "`", || {
        let id = tool("start_process").run(#{ command: command }).process_id;
        let output = "";
        loop {
            let report = tool("check_process").run(#{ process_id: id, wait_seconds: 600 });
            output = (output + report.output).sub_string(-8000);
            if !report.running { return `exited with code ${report.code}:` + "\n" + text::tail(output, 60); }
        }
    })
}

/// Stop a job of background_agent or background_command.
/// @tool
/// @interactive
/// @gate none
/// @tag observation
/// @param job: int
fn stop_job(job) {
    if background(`${job}`)?.done ?? true { throw `job ${job} is not running`; }
    background(`${job}`).cancel();
    "stopped"
}

/// Give a task to a subagent, and go on talking: /bg TASK
fn cmd_bg(repl, task) {
    if task == "" { throw "write /bg and a task"; }
    let what = `The subagent that the user asked to "${task.shorten(100)}"`;
    start_job(what, || "has answered:\n" + tool("run_agent").run(#{ agent: "general", task: task }))
}

/// Runs `work`, and tells the agent what came of it, a failure too.
private fn start_job(what, work) {
    conversation_state.update("jobs", |count| (count ?? 0) + 1);
    let number = conversation_state.get("jobs");
    while background(`${number}`) != () { number += 1; }
    background(`${number}`, || {
        let outcome = "";
        try { outcome = work.call(); } catch (error) { outcome = `failed: ${error}`; }
        wake(`Job ${number} has ended. ${what} ${outcome}`);
    });
    `Started as job ${number}.`
}
