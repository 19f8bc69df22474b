//! Shows a headless run's events on stderr, a line each.

use rhagent_core::text::{first_line, plain, shorten};
use rhagent_core::{Arguments, Event, EventKind};

use crate::console::{note, write_err};

pub fn show(event: &Event, verbose: bool) {
    let who = if event.parent.is_some() { format!("[{}] ", event.agent) } else { String::new() };
    match &event.kind {
        EventKind::ToolCall { tool, args, .. } => note(format_args!("{who}→ {tool} {}", summary(args))),
        EventKind::ToolResult { text, .. } if verbose => {
            text.lines().for_each(|line| note(format_args!("{who}  {line}")))
        }
        EventKind::ToolResult { text, is_error: true, .. } => {
            note(format_args!("{who}  {}", shorten(first_line(text), 300)))
        }
        EventKind::Wake { source, text } => note(format_args!("← {source}: {}", shorten(first_line(text), 200))),
        EventKind::Reasoning { text } if verbose && event.parent.is_none() => write_err(text),
        _ => show_trouble(event, verbose),
    }
}

/// Shows only retries and notices.
pub fn show_trouble(event: &Event, verbose: bool) {
    match &event.kind {
        EventKind::Retry { wait_ms, reason, .. } => {
            note(format_args!("retrying in {:.1} s: {reason}", *wait_ms as f64 / 1000.0))
        }
        EventKind::Notice { level, text } if verbose || level != "debug" => note(format_args!("{level}: {text}")),
        _ => {}
    }
}

fn summary(args: &Arguments) -> String {
    // Models give the arguments in any order, and these say most about a call.
    const LEADING: [&str; 7] = ["command", "pattern", "path", "url", "agent", "task", "skill"];
    let mut named: Vec<_> = args.iter().collect();
    named.sort_by_key(|(name, _)| LEADING.iter().position(|it| it == name).unwrap_or(LEADING.len()));
    let values: Vec<String> =
        named.into_iter().take(2).map(|(_, value)| shorten(first_line(&plain(value)), 100)).collect();
    values.join(" ")
}
