//! The loop: read a line, and hand it to the script.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use rhagent_core::{Error, ErrorKind, Result};

use super::editor::{self, Read};
use super::plain::read_plain;
use super::state::{Repl, Scripts};
use super::text::Text;
use super::{dispatcher, keyboard, scripts, terminal};

pub fn run(repl: &Arc<Repl>) -> Result<u8> {
    terminal::listen();
    keyboard::watch(repl.clone());
    start(repl)?;
    let mut was_cancelled = false;
    while !repl.end.is_cancelled() {
        repl.wake.store(false, Relaxed);
        dispatcher::catch_up(repl);
        repl.resume();
        match read(repl)? {
            Read::Line(line) => {
                was_cancelled = false;
                if repl.has_person {
                    repl.history.lock().add(&line, &repl.engine.config().keys);
                }
                repl.hook("on_line", [line.into()]);
                if !repl.is_plain {
                    repl.screen.lock().gap();
                }
            }
            Read::Cancelled(line) if !line.is_empty() => was_cancelled = false,
            Read::Cancelled(_) if std::mem::replace(&mut was_cancelled, true) => break,
            Read::Cancelled(_) => drop(repl.hook("on_key", ["cancel".into()])),
            Read::End => break,
            Read::Again => {}
            Read::Paused { action, draft, cursor } => pause(repl, action, draft, cursor),
        }
    }
    if !repl.end.is_cancelled() {
        repl.hook("on_quit", []);
    }
    Ok(repl.scripts().invocation.exit_code().unwrap_or(0) as u8)
}

/// Starts the user's REPL, or failing that the shipped one.
fn start(repl: &Arc<Repl>) -> Result<()> {
    let begin = |scripts: Arc<Scripts>| {
        *repl.scripts.lock() = Some(scripts.clone());
        scripts.call(repl, "init", []).and_then(|_| scripts.prompt(repl)).map(drop)
    };
    let Err(error) = scripts::load(repl).and_then(begin) else { return Ok(()) };
    if repl.end.is_cancelled() || error.kind() == ErrorKind::Interrupted {
        return Ok(());
    }
    repl.state.lock().clear();
    // What the shipped REPL also fails at, such as an unknown conversation, is no fault of the user's script.
    let as_usage = |error: Error| Error::config(repl.describe(&error));
    if !repl.engine.library().has_overrides() {
        return Err(as_usage(error));
    }
    begin(scripts::shipped(repl)).map_err(as_usage)?;
    repl.report(&Error::failed(format!("{error}\nThe shipped REPL is running instead. Fix the script, then /reload.")));
    repl.screen.lock().gap();
    Ok(())
}

fn read(repl: &Arc<Repl>) -> Result<Read> {
    let scripts = repl.scripts();
    let prompt = match scripts.prompt(repl) {
        Ok((prompt, bindings)) => {
            *repl.bindings.lock() = bindings;
            prompt
        }
        Err(error) => {
            repl.report(&error);
            Text::plain("> ")
        }
    };
    scripts::pin(&scripts);
    if repl.is_plain {
        return Ok(read_plain(repl, &prompt).map_or(Read::End, Read::Line));
    }
    let mut type_ahead = repl.type_ahead.lock();
    if let Some(line) = type_ahead.queued.pop_front() {
        let mut screen = repl.screen.lock();
        let typed = Text::new(screen.theme.get("typed"), &line);
        screen.print(&prompt.then(&typed));
        return Ok(Read::Line(line));
    }
    let (draft, cursor) = (std::mem::take(&mut type_ahead.draft), type_ahead.cursor.take());
    type_ahead.last_typed = None;
    drop(type_ahead);
    repl.ring();
    Ok(match editor::read(repl, &prompt, &draft, cursor, true)? {
        Read::Line(line) => keyboard::join_paste(repl, line).map_or(Read::Again, Read::Line),
        other => other,
    })
}

fn pause(repl: &Arc<Repl>, action: Option<String>, draft: String, cursor: usize) {
    let mut type_ahead = repl.type_ahead.lock();
    (type_ahead.draft, type_ahead.cursor) = (draft.clone(), Some(cursor));
    type_ahead.last_typed = action.is_none().then(std::time::Instant::now);
    drop(type_ahead);
    match action.as_deref() {
        None => {}
        Some("suspend") => terminal::suspend(),
        Some("editor") => match editor::edit_outside(repl, &draft) {
            Ok(edited) => repl.set_draft(edited),
            Err(error) => repl.report(&error),
        },
        Some(action) => drop(repl.hook("on_key", [action.into()])),
    }
}
