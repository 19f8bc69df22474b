//! /context and /cost.

import "repl/look" as look;

fn context(repl) {
    let window = look::model_now(repl)?.context_window;
    if window == () { throw "there is no model yet; /login sets one up"; }
    let used = repl.chat.context_tokens;
    let parts = shares(repl.chat.messages, used);
    let room = min(repl.columns - 4, 60);
    let bar = [];
    for part in parts { bar.push(paint(cells('█', (part.tokens * room + window - 1) / window), part.style)); }
    show([bar, paint(cells('░', room - width(bar)), "border")], #{ indent: "  ", fit: "clip" });
    let rows = parts.map(|part| [look::amount(part.tokens), [paint("█ ", part.style), part.name]]);
    look::table(rows + [[look::amount(max(window - used, 0)), [paint("░ ", "border"), "free"]]]);
    look::note(`About ${look::amount(used)} of ${look::amount(window)} tokens. /compact frees some.`);
}

fn cost(repl) {
    let usage = repl.chat.usage;
    let dollars = repl.chat.cost;
    look::table([
        ["input", `${look::amount(usage.input_tokens)} tokens, of which ${look::amount(usage.cached_tokens)} cached`],
        ["output", `${look::amount(usage.output_tokens)} tokens`],
        ["cost", if dollars == () { "unknown, since a model has no price" } else if dollars == 0.0 { "$0" } else { look::dollars(dollars) }],
    ]);
}

// Providers count only the whole, so the messages are estimated by their size, and the rest is what every request has.
private fn shares(messages, used) {
    let bytes = #{ user: 0, assistant: 0, tool: 0 };
    for message in messages { bytes[message.role] += message.text.len() + to_json(message.calls ?? []).len(); }
    let all = bytes.user + bytes.assistant + bytes.tool;
    let tokens = min(all / 4, used);
    let share = |role| if all == 0 { 0 } else { bytes[role] * tokens / all };
    [
        #{ name: "system prompt and tools", tokens: used - tokens, style: "second" },
        #{ name: "your messages", tokens: share.call("user"), style: "accent" },
        #{ name: "answers and calls", tokens: share.call("assistant"), style: "ok" },
        #{ name: "tools' results", tokens: share.call("tool"), style: "warning" },
    ]
}

private fn cells(mark, count) {
    let row = "";
    row.pad(count, mark);
    row
}
