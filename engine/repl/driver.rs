//! The loop: read a line, and hand it to the script.

use std::io::BufRead;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::editor::{self, Read};
use super::scripts::Scripts;
use super::text::Text;
use super::{Repl, keyboard, tasks, terminal};
use crate::console;
use crate::types::{Error, ErrorKind, Result};

pub fn run(repl: &Arc<Repl>) -> Result<u8> {
    terminal::listen();
    keyboard::watch(repl.clone());
    start(repl)?;
    let mut was_cancelled = false;
    while !repl.end.is_cancelled() {
        repl.wake.store(false, Relaxed);
        tasks::catch_up(repl);
        repl.forget_interrupts();
        match read(repl)? {
            Read::Line(line) => {
                was_cancelled = false;
                if repl.has_person {
                    repl.history.lock().add(&line, &repl.engine.runtime().config.keys);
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
    let Err(error) = Scripts::load(repl).and_then(begin) else { return Ok(()) };
    if repl.end.is_cancelled() || error.kind() == ErrorKind::Interrupted {
        return Ok(());
    }
    repl.state.lock().clear();
    // What the shipped REPL also fails at, such as an unknown conversation, is no fault of the user's script.
    let as_usage = |error: Error| Error::config(repl.describe(&error));
    if !repl.engine.library().has_overrides() {
        return Err(as_usage(error));
    }
    begin(Scripts::shipped(repl)).map_err(as_usage)?;
    repl.report(&Error::failed(format!(
        "{error}\nThe shipped REPL is running instead. Mend the script, then /reload."
    )));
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
    scripts.pin();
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
    editor::read(repl, &prompt, &draft, cursor, true)
}

/// Reads a line with no editor. The prompt is shown only to a person.
pub fn read_plain(repl: &Repl, prompt: &Text) -> Option<String> {
    let _console = repl.console.lock();
    repl.screen.lock().rest();
    if repl.has_person {
        let write = if *console::STDOUT_IS_TERMINAL { console::write_out } else { console::write_err };
        write(&prompt.unstyled());
    }
    let (send, read) = tokio::sync::oneshot::channel();
    std::thread::spawn(move || {
        let mut line = Vec::new();
        let length = std::io::stdin().lock().read_until(b'\n', &mut line);
        let _ = send.send(length.is_ok_and(|length| length > 0).then_some(line));
    });
    let line = futures::executor::block_on(repl.end.run_until_cancelled(read))?.ok()??;
    Some(crate::types::text::decode(&line).trim_end_matches(['\n', '\r']).into())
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
