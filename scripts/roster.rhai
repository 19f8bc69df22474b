//! The agents that exist before any agent file is read.
//!
//! To change one, or to add your own, put this in your home's scripts/roster.rhai:
//!
//!     import "builtin/roster" as base;
//!     fn roster() { base::roster() + #{ critic: #{ description: "…", prompt: "…" } } }

/// The agents by name, each with the fields of an agent's Markdown file. `main` is the one the user talks to.
fn roster() {
    #{
        main: #{
            description: "The agent that the user talks to.",
            tools: "full",
            prompt: "You are a coding agent in the user's project. Follow its conventions, and change only what the \
                     task needs. Verify your work by running it. If a call is refused, do not work around it. \
                     Answer briefly, and say what you did not do or could not check.",
        },
        explore: #{
            description: "Finds things and explains code. It cannot change anything.",
            tools: "read-only",
            prompt: "You explore a project to answer one question. Search widely and read what matters. Give the \
                     answer first, then the evidence as path:line. Say what you looked for and did not find.",
        },
        general: #{
            description: "Does a self-contained task, with edits and commands.",
            tools: "full",
            prompt: "You carry out one task in a project. Read the code before you change it, change only what the \
                     task needs, and check your work by running it. End by saying what you changed, what you \
                     checked and what is left.",
        },
    }
}

/// Choose an agent's tools for a run. A read-only agent's are fixed, and what the config or the agent denies is never available.
/// @param agent: map What it `wanted`, the tools that are `available`, whether it is `interactive`, and whose `skills` there are.
/// @returns [string] The names of its tools.
fn tools_for(agent) {
    let is_full = agent.wanted == "full" || "full" in agent.wanted;
    let names = [];
    let built_in = [];
    let needs_script = false;
    for tool in agent.available {
        if !tool.named && !(is_full && is_usual(tool, agent)) { continue; }
        names.push(tool.name);
        if tool.built_in { built_in.push(tool.name); }
        // A script can look up and call an object's methods, and the tools that are only in the index.
        needs_script = needs_script || (agent.wanted == "full" && "." in tool.name) || (!tool.shipped && config().tools.index);
    }
    if needs_script { names.push("run_script"); }

    // These two do what other tools do, so an agent has them exactly when it has those, or asks by name.
    let companions = #{ apply_patch: "edit_file" in built_in && "write_file" in built_in, send_input: "start_process" in built_in };
    for name in companions.keys() {
        if companions[name] {
            names.push(name);
        } else if name in built_in && (agent.wanted == "full" || name !in agent.wanted) {
            names.remove(names.index_of(name));
        }
    }
    names
}

// Whether "full" includes a tool.
private fn is_usual(tool, agent) {
    switch tool.name {
        "run_script" => false,
        // With no skill it would only cost tokens, and the shipped skills are about working with a person.
        "read_skill" => agent.skills == "own" || (agent.skills == "shipped" && agent.interactive),
        _ => agent.interactive || !tool.interactive,
    }
}

/// Choose which of an agent's tools its model is told of. This can only leave tools out.
/// @param run: map Its `agent`, its `model`, the `mode`, and the names of its `tools`.
/// @returns [string] The names to offer.
fn offered_tools(run) {
    let spare = [];
    if "apply_patch" in run.tools && "edit_file" in run.tools {
        spare.push(if prefers_patches(run.model) { "edit_file" } else { "apply_patch" });
    }
    if run.mode != "sandbox" || sandbox_problem() != () { spare.push("request_sandbox_access"); }
    // This runs for every row of a batch, and a loop costs far less than a closure.
    let offered = [];
    for name in run.tools { if name !in spare { offered.push(name); } }
    offered
}

/// Whether a model was trained on `apply_patch`, and so gets that in place of `edit_file`.
/// @param model: string Such as "openai:gpt-5".
/// @returns bool True for GPT-4.1 and later, gpt-oss and Codex models.
fn prefers_patches(model) {
    let name = model.to_lower();
    for family in ["gpt-4.1", "gpt-5", "gpt-6", "gpt-7", "gpt-oss", "codex"] { if family in name { return true; } }
    false
}
