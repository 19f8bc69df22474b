//! /every 10m PROMPT repeats a prompt on a timer.
//! @when script.every
//!
//! It needs nothing more. /every stop ends all timers, and /ps stop ID one. After 50 turns without you it waits,
//! unless config.toml says otherwise:
//!
//!     [script.every]
//!     max_turns = 50

/// Repeat a prompt on a timer: /every 10m PROMPT, or /every stop
fn cmd_every(repl, rest) {
    if rest == "stop" { return if stop_background("every") { "Stopped." } else { "There is no timer." }; }
    let interval = rest.find_all(`^(\d{1,9}(?:\.\d+)?[smh])\s+\S`).get(0);
    if interval == () { throw "write /every, a time such as 30s, 10m or 2h, and a prompt; /ps lists the timers"; }
    let seconds = parse_float(interval.sub_string(0, interval.len() - 1)) * #{ s: 1, m: 60, h: 3600 }[interval.sub_string(-1)];
    if seconds < 0.1 { throw "that is too often"; }

    let message = `Every ${interval}, the user wants this done: ${trim(rest.sub_string(interval.len()))}`;
    let cap = #{ max_turns: config().script.every.max_turns ?? 50 };
    let number = 1;
    while background(`${number}`)?.done == false { number += 1; }
    // Ticks that come while an earlier one still waits are equal messages, and so merge.
    background(`${number}`, || loop {
        sleep(seconds);
        wake(message, cap);
    });
    `The first is in ${interval}. /every stop ends it.`
}
