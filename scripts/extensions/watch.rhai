//! /watch GLOB PROMPT has the agent act when files change, other than by its own edits.
//! @when script.watch
//!
//! It needs nothing more. /watch stop ends all watchers, and /ps stop ID one. After 20 turns without you it waits,
//! unless config.toml says otherwise:
//!
//!     [script.watch]
//!     max_turns = 20

/// Act when files change: /watch GLOB PROMPT, or /watch stop
fn cmd_watch(repl, rest) {
    if rest == "stop" { return if stop_background("watch") { "Stopped." } else { "There is no watcher." }; }
    let written = rest.find_all(`^("[^"]+"|\S+)\s+\S`).get(0);
    if written == () { throw "write /watch, a glob such as src/**/*.py, and a prompt; /ps lists the watchers"; }
    let task = trim(rest.sub_string(written.len()));
    let pattern = written.replace_all(`^"|/?"?$`, "");
    if exists(pattern + "/.") { pattern += "/**"; }

    let times = file_times(pattern);
    let cap = #{ max_turns: config().script.watch.max_turns ?? 20 };
    background(pattern, || loop {
        let now = next_change(pattern, times);
        let all = (times + now).keys();
        let changed = all.filter(|path| now[path] != times[path] && !is_agents_edit(path, now[path]));
        times = now;
        if changed.is_empty() { continue; }
        let names = changed.extract(0, 20).join(", ") + if changed.len() > 20 { ` and ${changed.len() - 20} more` } else { "" };
        wake(`Changed: ${names}${"\n"}When ${pattern} changes, the user wants this done: ${task}`, cap);
    });
    `Watching ${pattern}, which has ${times.len()} ${if times.len() == 1 { "file" } else { "files" }} now. /watch stop ends it.`
}

fn on_result(request, output) {
    if request.path != () && !request.is_error && watchers() > 0 { conversation_state.set(`${request.root}/${request.path}`, clock()); }
}

private fn is_agents_edit(path, time) { time != () && time <= (conversation_state.get(real_path(path) ?? path) ?? 0.0) }

private fn watchers() { background().filter(|it| it.kind == "job" && it.id.starts_with("watch:")).len() }

/// The files' times, once they differ from `times` and have settled.
private fn next_change(pattern, times) {
    let quickest = 1.0;
    let pause = 0.5;
    loop {
        sleep(pause);
        let began = timestamp();
        let now = file_times(pattern);
        if to_json(now) != to_json(times) { break; }
        // A large tree is looked at less often, so that all watchers together take about 0.5% of a core.
        quickest = min(quickest, began.elapsed);
        pause = max(1.0, quickest * 200.0 * watchers());
    }
    // A save or a checkout is several writes.
    sleep(0.3);
    file_times(pattern)
}
