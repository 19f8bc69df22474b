//! The REPL: everything that you see and type.
//!
//! Override any function in your home's scripts/repl.rhai, and reach this version with
//! `import "builtin/repl" as base;`. A function `cmd_NAME(repl, rest)` there is a new command.
//! Modules are imported where they are used, so that the first prompt does not wait for them.

import "repl/look" as look;

/// Runs once, before the first prompt. A reload keeps what it stores on `repl`.
fn init(repl) {
    import "repl/session" as session;
    look::restore_theme(repl);
    session::start(repl);
}

/// The text before the cursor.
fn prompt(repl) { paint("❯ ", "bold accent") }

/// The lines under the cursor, while `line` is being typed.
fn footer(repl, line) {
    if line.starts_with("/") && !line.contains(" ") {
        import "repl/input" as input;
        return input::command_hints(repl, line);
    }
    look::footer(repl, line)
}

/// The lines at the bottom of the screen while work goes on. It is asked a dozen times a second.
fn activity(repl) { import "repl/activity" as activity; activity::lines(repl) }

/// Actions by key. The line editor has `newline`, `complete`, `search`, `editor`, `suspend`, `stop`, and `vi`, which
/// is `stop` with vi's keys at the prompt. Any other action goes to `on_key`. Each extension's `key_bindings` adds to these.
fn key_bindings(repl) {
    let keys = #{
        "alt+enter": "newline", "shift+enter": "newline", "ctrl+j": "newline",
        "tab": "complete", "ctrl+r": "search", "ctrl+g": "editor", "ctrl+z": "suspend",
        "shift+tab": "next mode", "ctrl+t": "flip theme", "ctrl+o": "show last", "ctrl+v": "paste image", "ctrl+b": "background",
    };
    keys += if repl.vi_keys == true { #{ "esc": "vi" } } else { #{ "esc": "stop", "esc esc": "rewind" } };
    for more in ask_extensions("key_bindings", []) {
        if type_of(more) == "map" && more.values().all(|it| type_of(it) == "string") { keys += more; }
        else { look::warn("An extension's `key_bindings` must give a map from keys to strings."); }
    }
    keys
}

/// Carries out a key's action. An action that starts with a slash is a command.
fn on_key(repl, action) {
    switch action {
        "next mode" => {
            // A turn may be running, so a key must not pass through the mode that confines nothing.
            let names = modes().map(|it| it.name);
            if repl.first_mode != "accept-all" { names.retain(|it| it != "accept-all"); }
            repl.mode = names[(names.index_of(repl.mode) + 1) % names.len()];
        }
        "flip theme" => look::choose_theme(repl, (), if repl.shade == "light" { "dark" } else { "light" }),
        "show last" => { import "repl/work" as work; work::open_next(repl); }
        "paste image" => { import "repl/paste" as paste; paste::image(repl); }
        "background" => send_to_background(),
        "rewind" => if repl.draft == "" { cmd_rewind(repl, ""); },
        "cancel" => look::note("Press Ctrl+C again to quit."),
        _ => if action.starts_with("/") { on_line(repl, action); } else { look::warn(`There is no action "${action}". A command starts with a slash.`); },
    }
}

/// What Tab offers for the word that `before` ends with: strings, or maps of `value` and `help`.
fn complete(repl, before) { import "repl/input" as input; input::completions(repl, before) }

/// What a paste types, after the text `before` the cursor.
fn on_paste(repl, text, before) { import "repl/paste" as paste; paste::folded(repl, text, before) }

/// The whole of an entered line, for the history and `on_line`.
fn on_submit(repl, line) {
    if "[Paste " !in line { return line; }
    import "repl/paste" as paste;
    paste::unfolded(repl, line)
}

/// Handles a line that was entered.
fn on_line(repl, line) {
    import "repl/input" as input;
    if line.trim() == "" { return; }
    // An `init` that does not call this file's has opened no conversation.
    if repl.chat == () { import "repl/session" as session; session::open(repl); }
    line = input::without_given_back(repl, line);
    if line[0] in ['!', '='] && repl.flags.piped == true && !repl.flags.yes {
        repl.had_failure = true;
        throw `a piped line that starts with ${line[0]} runs only with --yes; to send a file as a prompt, use run`;
    }
    switch line[0] {
        '!' => input::shell(repl, line.sub_string(1)),
        '=' => input::rhai(repl, line.sub_string(1)),
        '/' if input::is_command(line) => input::command(repl, line),
        _ => input::message(repl, line),
    }
}

/// Handles a line that was entered while work goes on. Unless this gives `true`, the line waits for its turn.
fn on_steer(repl, line) { import "repl/turn" as turn; turn::steer(repl, line) }

/// Runs at the prompt when an extension's message waits. Gives whether it began a turn.
fn on_wake(repl) { import "repl/turn" as turn; turn::take_woken(repl) }

/// Shows one event of a turn, or of a run that a script started.
fn on_event(repl, event) { import "repl/events" as events; events::render(repl, event); }

/// Asks whether a call may run. `true` approves it, and a string declines it with that reason.
/// @param request: map Its `agent`, `tool`, `args`, `path`, `diff` and `blocked`.
fn on_approval(repl, request) { import "repl/approval" as approval; approval::decide(repl, request) }

/// Puts a tool's question. The answer is a map of values by field, or `()` if it was dismissed.
/// @param question: map Its `agent`, `title`, `description` and `fields`.
fn on_question(repl, question) { import "repl/dialog" as dialog; dialog::form(repl, question) }

/// Shows an error that no script caught.
fn on_error(repl, message) { show(message, #{ lead: paint("error: ", "bold error"), indent: "" }); }

/// Runs when the user leaves.
fn on_quit(repl) { import "repl/session" as session; session::farewell(repl); }

/// Show the commands and keys
fn cmd_help(repl, rest) { import "repl/help" as help; help::overview(key_bindings(repl)); }

/// Choose the model: /model PROVIDER:ID [EFFORT]
fn cmd_model(repl, rest) { import "repl/models" as models; models::choose(repl, rest); }

/// Store a provider's key, or use a local server
fn cmd_login(repl, rest) { import "repl/models" as models; models::login(repl, rest); }

/// Choose what runs without asking
fn cmd_mode(repl, rest) { import "repl/settings" as settings; settings::mode(repl, rest); }

/// List what "always" allows, or /permissions remove N
fn cmd_permissions(repl, rest) { import "repl/grants" as grants; grants::manage(repl, rest); }

/// Choose the colours: /theme NAME [light|dark]
fn cmd_theme(repl, rest) { import "repl/settings" as settings; settings::theme(repl, rest); }

/// Read scripts, extensions, agents, skills, tools and config again
fn cmd_reload(repl, rest) { import "repl/settings" as settings; settings::refresh(repl); }

/// List the agents, or talk to one: /agents NAME
fn cmd_agents(repl, rest) { import "repl/catalog" as catalog; catalog::list_agents(repl, rest); }

/// List the skills; each is also a command
fn cmd_skills(repl, rest) { import "repl/catalog" as catalog; catalog::list_skills(repl); }

/// List the tools
fn cmd_tools(repl, rest) { import "repl/catalog" as catalog; catalog::list_tools(); }

/// List the MCP servers
fn cmd_mcp(repl, rest) { import "repl/catalog" as catalog; catalog::list_servers(repl); }

/// Review all that this project wants approved
fn cmd_trust(repl, rest) { import "repl/catalog" as catalog; catalog::review_all(repl); }

/// Describe a tool, agent, skill or function: /doc NAME
fn cmd_doc(repl, rest) { import "repl/help" as help; help::describe(rest); }

/// Search tools, agents, skills and functions: /apropos REGEX
fn cmd_apropos(repl, rest) { import "repl/help" as help; help::find(rest); }

/// List the subagents' runs, or show one: /runs N
fn cmd_runs(repl, rest) { import "repl/work" as work; work::runs(repl, rest); }

/// List what runs in the background, or /ps ID, or /ps stop ID
fn cmd_ps(repl, rest) { import "repl/work" as work; work::processes(rest); }

/// Show the last tool result in full, or a shortened one: /last N
fn cmd_last(repl, rest) { import "repl/work" as work; work::last_result(repl, rest); }

/// Summarise the conversation, to free context: /compact [WHAT TO KEEP]
fn cmd_compact(repl, rest) { import "repl/conversation" as conversation; conversation::shrink(repl, rest); }

/// Start a new conversation
fn cmd_clear(repl, rest) { import "repl/conversation" as conversation; conversation::start_anew(repl); }

/// Go back to an earlier conversation
fn cmd_resume(repl, rest) { import "repl/conversation" as conversation; conversation::resume(repl, rest); }

/// Go on in a copy of this conversation
fn cmd_fork(repl, rest) { import "repl/conversation" as conversation; conversation::branch(repl); }

/// Take back the last turn and all that it changed
fn cmd_undo(repl, rest) {
    if rest != "" { throw "/undo takes back one turn; for more, write /rewind TURNS"; }
    import "repl/rewind" as rewind;
    rewind::go_back(repl, 1, "both");
}

/// Go back to an earlier turn: files, conversation or both
fn cmd_rewind(repl, rest) { import "repl/rewind" as rewind; rewind::choose(repl, rest); }

/// Take back an undo or a rewind
fn cmd_redo(repl, rest) { import "repl/rewind" as rewind; rewind::redo(repl); }

/// Show what the last turn changed, or /diff all
fn cmd_diff(repl, rest) { import "repl/rewind" as rewind; rewind::diff(repl, rest); }

/// Save the conversation as Markdown: /export [FILE]
fn cmd_export(repl, rest) { import "repl/conversation" as conversation; conversation::save(repl, rest); }

/// Leave
fn cmd_quit(repl, rest) { on_quit(repl); exit(); }
