//! Turns the events of a run into an editor's updates.

import "editor/calls" as calls;
import "editor/settings" as settings;
import "extensions/todo" as todo;
import "repl/look" as look;

fn render(repl, event) {
    let is_main = event.run == repl.main_run;
    flush();
    switch event.type {
        "text" => if is_main { say("agent_message_chunk", event.text) },
        "reasoning" => if is_main { say("agent_thought_chunk", event.text) },
        "tool_call" => tell_editor(#{ sessionUpdate: "tool_call", status: "in_progress" } + calls::describe(event)),
        "approval" if event.outcome == "approved" => update(event, #{ status: "in_progress" }),
        "wake" => look::note(`From the extension ${event.source}: ${look::first_line(event.text).shorten(200)}`),
        "tool_output" => printed(repl, event),
        "tool_result" => ended(repl, event, is_main),
        "step" if is_main => stepped(repl, event),
        "retry" => look::warn(`${event.reason}; trying again in ${(event.wait_ms + 999) / 1000}s`),
        "notice" if event.level in ["warning", "error"] && event.text !in (repl.warned ?? []) => {
            repl.warned = (repl.warned ?? []) + [event.text];
            look::warn(event.text);
        }
        "notice" if event.level == "info" || repl.flags.verbose => look::note(event.text),
        "result" if is_main => {
            repl.result = event;
            if event.status == "limit" || event.stop_reason != () { look::warn(`Stopped: ${event.error}`); }
        }
    }
    flush();
}

/// Sends what scripts have shown. Several lines are laid out for a terminal, so they go as code.
fn flush() {
    let shown = take_shown().replace_all(`^\s*\n|\s+$`, "");
    if shown != "" { say("agent_message_chunk", "\n\n" + if "\n" in shown { look::fenced(shown) } else { trim(shown) } + "\n\n"); }
}

/// Sends the conversation so far.
fn replay(repl) {
    import "repl/conversation" as conversation;
    let prompts = repl.chat.prompts;
    let step = 0;
    for (message, at) in repl.chat.messages {
        if message.role == "tool" {
            update(message + #{ run: `past${step}` }, calls::outcome(message + #{ tool: message.name }));
        } else if message.role == "user" {
            say("user_message_chunk", conversation::typed_part(message, prompts) ?? message.text);
            for image in (message.images ?? []).filter(|it| it.media_type.starts_with("image/")) {
                tell_editor(#{ sessionUpdate: "user_message_chunk", content: #{ type: "image", data: image.data, mimeType: image.media_type } });
            }
        } else {
            step = at;
            say("agent_message_chunk", message.text);
            for made in message.calls ?? [] {
                tell_editor(#{ sessionUpdate: "tool_call" } + calls::describe(#{ run: `past${at}`, id: made.id, tool: made.name, args: made.args }));
            }
        }
    }
    if !todo::entries().is_empty() { plan(); }
}

private fn say(kind, text) {
    if text != "" { tell_editor(#{ sessionUpdate: kind, content: #{ type: "text", text: text } }); }
}

private fn update(event, fields) { tell_editor(#{ sessionUpdate: "tool_call_update", toolCallId: calls::id(event) } + fields); }

/// An update replaces a call's content, so the end of its output is kept.
private fn printed(repl, event) {
    let outputs = repl.outputs ?? #{};
    let output = ((outputs[calls::id(event)] ?? "") + event.text).sub_string(-4000);
    outputs[calls::id(event)] = output;
    repl.outputs = outputs;
    update(event, #{ content: [calls::code(output)] });
}

private fn ended(repl, event, is_main) {
    let outputs = repl.outputs ?? #{};
    outputs.remove(calls::id(event));
    repl.outputs = outputs;
    update(event, calls::outcome(event));
    if is_main && event.tool == "todo" { plan(); }
}

private fn stepped(repl, event) {
    settings::announce_choices(repl);
    let window = look::model_now(repl)?.context_window;
    let used = event.usage.input_tokens + event.usage.output_tokens;
    if window == () || used == 0 { return; }
    let usage = #{ sessionUpdate: "usage_update", used: used, size: window };
    if repl.chat.cost != () { usage.cost = #{ amount: repl.chat.cost, currency: "USD" }; }
    tell_editor(usage);
}

private fn plan() { tell_editor(#{ sessionUpdate: "plan", entries: todo::entries().map(|it| it + #{ priority: "medium" }) }); }
