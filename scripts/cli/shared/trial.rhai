//! Makes a few cheap real requests of a model, and finds out what works. They carry nothing of the user's project.
//!
//! `this` is the trial so far: its `checks`, and what it has retried and spent.

/// Tries the model in use. `model` is `catalog("model")`.
fn of(model) {
    let usage = #{ input_tokens: 0, output_tokens: 0, cached_tokens: 0 };
    let trial = model + #{ checks: [], retries: [], usage: usage, cost: (), seed: fingerprint(now()) };
    if trial.greets() {
        trial.calls_a_tool();
        trial.caches();
    }
    let unchecked = #{ outcome: "skipped", detail: "" };
    let checks = trial.checks;
    trial.checks = ["text", "tool call", "second turn", "cache"]
        .map(|name| checks.find(|it| it.name == name) ?? unchecked + #{ name: name });
    trial.remove("seed");
    // A local server's window is known only from its first request on.
    trial + catalog("model")
}

/// All that someone else needs to understand a fault. It has no key, no path and nothing of the project.
fn report(trial, about) {
    // A file's path would name the user.
    let key_from = if "/" in trial.key_from ?? "" { trial.key_from.split("/")[-1] } else { trial.key_from ?? "none" };
    let rows = [
        ["rhagent", about.version],
        ["model", trial.model],
        ["protocol", `${trial.api}, at ${trial.address}` + if trial.address_from == () { "" } else { ` from ${trial.address_from}` }],
        ["key from", key_from],
        ["quirks", if trial.quirks.is_empty() { "none" } else { trial.quirks.join(", ") }],
        ["reasoning", `${trial.reasoning ?? "unknown"}, with the effort ${flags().effort ?? config().reasoning_effort ?? "unset"}`],
        ["window", `${trial.context_window} tokens, from the ${trial.window_from}`],
    ];
    for check in trial.checks { rows.push([check.name, padded(check.outcome, 9) + check.detail]); }
    for reason in trial.retries { rows.push(["retried", reason]); }
    let cost = if trial.cost == () { "" } else { ", $" + four_decimals(trial.cost) };
    rows.push(["spent", `${trial.usage.input_tokens + trial.usage.output_tokens} tokens${cost}`]);
    let text = rows.map(|row| trim(padded(row[0], 13) + row[1])).join("\n");
    if (env("HOME") ?? "/") == "/" { text } else { text.split(env("HOME")).join("~") }
}

private fn greets() {
    let reply = this.request("", [user("Say hello.")], []);
    if reply.error != () { return this.found("text", "failed", reply.error); }
    if reply.cut_short { return this.found("text", "failed", "the reply was cut short; see `max_output_tokens`"); }
    this.found("text", "ok", `it said ${quoted(reply)}`)
}

/// Has the model read a made-up file, and then say what was in it.
private fn calls_a_tool() {
    let schema = #{ "type": "object", properties: #{ path: #{ "type": "string" } }, required: ["path"] };
    let offered = [#{ name: "read_file", description: "Read a file.", schema: schema }];
    let task = user("Read the file code.txt and tell me the code.");
    let reply = this.request("", [task], offered);
    if reply.error != () { return this.found("tool call", "failed", reply.error); }
    let first = reply.message.calls?[0];
    if first == () { return this.found("tool call", "failed", `it made none, and said ${quoted(reply)}`); }
    let made = `${first.name}(${shorten(to_json(first.args), 60)})`;
    if first.name != "read_file" || type_of(first.args.path) != "string" {
        return this.found("tool call", "failed", `it was to call read_file with a path, and called ${made}`);
    }
    this.found("tool call", "ok", made);

    let code = `${1000 + parse_int(this.seed.sub_string(0, 8), 16) % 9000}`;
    reply.message.calls.for_each(|at| if this.id == "" { this.id = `trial${at}`; });
    let results = reply.message.calls.map(|it| #{ role: "tool", id: it.id, name: it.name, text: `code = ${code}` });
    let reply = this.request("", [task, reply.message] + results, offered);
    if reply.error != () { return this.found("second turn", "failed", reply.error); }
    if code in reply.message.text { return this.found("second turn", "ok", "it repeated what the tool returned"); }
    this.found("second turn", "failed", `the tool returned ${code}, and it said ${quoted(reply)}`)
}

/// Sends a long prompt, and then the same with one more turn.
private fn caches() {
    // Some providers cache no prompt under 4,096 tokens, and a line is about 12.
    let lines = [];
    lines.pad(min(5000, catalog("model").context_window / 4) / 12, "This line only makes the prompt long enough to be cached.\n");
    let reply = this.request(lines.join(""), [user("Say hello.")], []);
    if reply.error == () { reply = this.request(lines.join(""), [user("Say hello."), reply.message, user("Say goodbye.")], []); }
    if reply.error != () { return this.found("cache", "failed", reply.error); }
    let sent = reply.message.usage.input_tokens;
    let cached = reply.message.usage.cached_tokens;
    if sent == 0 { return this.found("cache", "warning", "it reports no usage, so costs are unknown"); }
    if cached == 0 { return this.found("cache", "warning", `none of ${sent} repeated tokens were reported as cached`); }
    this.found("cache", "ok", `${cached} of ${sent} tokens were cached`)
}

private fn request(filler, messages, offered) {
    let system = filler + "You answer questions about files. Be brief.";
    let reply = ask_model(#{ system: system, messages: messages, tools: offered, cache_key: this.seed });
    this.retries += reply.retries;
    for kind in this.usage.keys() { this.usage[kind] += reply.usage[kind]; }
    if reply.cost != () && reply.error == () || (reply.cost ?? 0.0) > 0.0 { this.cost = (this.cost ?? 0.0) + reply.cost; }
    reply
}

/// Notes the outcome of a check, and says whether it passed.
private fn found(name, outcome, detail) {
    this.checks.push(#{ name: name, outcome: outcome, detail: detail });
    outcome == "ok"
}

private fn user(text) { #{ role: "user", text: text } }

private fn quoted(reply) { to_json(shorten(trim(reply.message.text), 60)) }

private fn padded(text, width) {
    text.pad(width, ' ');
    text
}

private fn four_decimals(amount) {
    let parts = (amount * 10_000).round().to_int();
    `${parts / 10_000}.` + `${10_000 + parts % 10_000}`.sub_string(1)
}
