//! The front end for a terminal: read a line with the editor, and hand it to the script.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use rhagent_core::script::Fallible;
use rhagent_core::{Event, EventKind, Result};
use rhagent_sandbox::process::Finished;
use serde_json::{Value, json};

use super::editor::{self, Read};
use super::state::Repl;
use super::terminal::{self, FRAME};
use super::{background, hooks, keyboard, shell};
use crate::session::{CallHook, FrontEnd, RunCommand, is_news};
use crate::view::text::Text;

pub fn run(repl: Arc<Repl>) -> Result<u8> {
    let session = &repl.session;
    terminal::measure(&session.screen);
    terminal::listen();
    keyboard::watch(repl.clone());
    hooks::start(session, repl.clone())?;
    let mut was_cancelled = false;
    while !session.end.is_cancelled() {
        match read(&repl)? {
            Read::Line(line) => {
                was_cancelled = false;
                let line = submitted(&repl, line);
                repl.remember(&line);
                session.hook("on_line", [line.into()]);
                session.screen.lock().gap();
            }
            Read::Cancelled(line) if !line.is_empty() => was_cancelled = false,
            Read::Cancelled(_) if std::mem::replace(&mut was_cancelled, true) => break,
            Read::Cancelled(_) => drop(session.hook("on_key", ["cancel".into()])),
            Read::End => break,
            Read::Again => {}
            Read::Paused { action, draft, cursor } => pause(&repl, action, draft, cursor),
        }
    }
    Ok(hooks::quit(session))
}

fn read(repl: &Repl) -> Result<Read> {
    repl.wake.store(false, Relaxed);
    let (prompt, bindings) = hooks::next_prompt(&repl.session);
    if let Some(bindings) = bindings {
        *repl.bindings.lock() = bindings;
    }
    if let Some(line) = repl.session.next_queued() {
        let mut screen = repl.session.screen.lock();
        let typed = Text::new(screen.theme.get("typed"), &line);
        screen.print(&prompt.then(&typed));
        return Ok(Read::Line(line));
    }
    if repl.session.wake_up() {
        repl.session.screen.lock().gap();
        return Ok(Read::Again);
    } else if repl.wake.load(Relaxed) {
        return Ok(Read::Again);
    }
    let mut type_ahead = repl.type_ahead.lock();
    let (draft, cursor) = (std::mem::take(&mut type_ahead.draft), type_ahead.cursor.take());
    type_ahead.last_typed = None;
    drop(type_ahead);
    repl.ring();
    Ok(match editor::read(repl, &prompt, &draft, cursor, true)? {
        Read::Line(line) => keyboard::join_paste(repl, line).map_or(Read::Again, Read::Line),
        other => other,
    })
}

/// The whole of an entered line, of which the editor may have shown a part folded.
fn submitted(repl: &Repl, line: String) -> String {
    repl.session.hook("on_submit", [line.as_str().into()]).and_then(|whole| whole.into_string().ok()).unwrap_or(line)
}

fn pause(repl: &Repl, action: Option<String>, draft: String, cursor: usize) {
    let mut type_ahead = repl.type_ahead.lock();
    (type_ahead.draft, type_ahead.cursor) = (draft.clone(), Some(cursor));
    type_ahead.last_typed = action.is_none().then(std::time::Instant::now);
    drop(type_ahead);
    match action.as_deref() {
        None => {}
        Some("suspend") => terminal::suspend(),
        Some("editor") => match editor::edit_outside(repl, &submitted(repl, draft)) {
            Ok(edited) => repl.set_draft(edited),
            Err(error) => repl.session.report(&error),
        },
        Some(action) => drop(repl.session.hook("on_key", [action.into()])),
    }
}

impl FrontEnd for Repl {
    fn check(&self, call: CallHook) -> Result<()> {
        hooks::prompt(call).map(drop)
    }

    fn begins_turns(&self) -> bool {
        true
    }

    fn notice(&self, event: &Event) {
        if is_news(event) {
            self.wake.store(true, Relaxed);
        }
        match &event.kind {
            EventKind::Notice { level, text } if level == "attention" => *self.attention.lock() = Some(text.clone()),
            EventKind::Approval { .. } => *self.attention.lock() = None,
            _ => {}
        }
    }

    fn draft(&self) -> String {
        self.type_ahead.lock().draft.clone()
    }

    fn set_draft(&self, draft: String) {
        self.type_ahead.lock().set(draft);
    }

    fn give_back(&self, lines: Vec<String>) {
        self.type_ahead.lock().put_back(lines);
    }

    fn steer(&self, line: String) {
        let line = submitted(self, line);
        if self.session.hook("on_steer", [line.as_str().into()]).is_some_and(|taken| taken.as_bool() == Ok(true)) {
            self.remember(&line);
        } else {
            self.session.queue(line);
        }
    }

    fn background(&self) -> Option<&'static str> {
        background::shade(self)
    }

    fn expect_keys(&self, are_expected: bool) {
        if !are_expected {
            return self.console.lock().end_dialog();
        }
        // The line editor holds the lock while it calls the script, and then no key can go astray.
        if let Some(mut claim) = self.console.try_lock_for(FRAME * 4) {
            claim.expect_dialog();
        }
    }

    fn read_key(&self) -> Option<Value> {
        keyboard::read_key(self).map(|key| json!({ "name": key.name, "text": key.text }))
    }

    fn read_line(&self, prompt: &Text) -> Result<Option<String>> {
        let (mut typed, mut position) = (String::new(), None);
        while !self.session.end.is_cancelled() && !self.session.is_withdrawn() {
            self.ring();
            self.wake.store(false, Relaxed);
            match editor::read(self, prompt, &typed, position, false)? {
                Read::Line(line) => return Ok(Some(line)),
                Read::Paused { draft, cursor, .. } => (typed, position) = (draft, Some(cursor)),
                Read::Cancelled(_) | Read::End | Read::Again => break,
            }
        }
        Ok(None)
    }

    fn edit_text(&self, text: &str) -> Result<String> {
        terminal::rest(&self.session.screen);
        editor::edit_outside(self, text)
    }

    fn run_on_terminal(&self, command: &str, cwd: &Path, run: RunCommand) -> Fallible<Option<Finished>> {
        shell::run(self, command, cwd, run).map(Some)
    }
}
