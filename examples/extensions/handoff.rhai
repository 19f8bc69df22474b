//! /handoff GOAL starts a new conversation with a brief, written from this one, as your draft.

/// Carry what matters into a new conversation: /handoff GOAL
fn cmd_handoff(repl, goal) {
    if goal == "" { throw "write /handoff and the next goal"; }
    let said = repl.chat.messages.filter(|it| it.role != "tool").map(|it| `[${it.role}] ${it.text}`);
    let writer = agent(#{ name: "handoff", tools: [], prompt: "Write the first message of a new conversation. Keep what its goal needs." });
    let brief = writer.run(`${said.join("\n")}${"\n\n"}The new goal: ${goal}`);
    if brief.status != "ok" { throw brief.error; }
    run_hook("cmd_clear", "");
    repl.draft = brief.text;
}
