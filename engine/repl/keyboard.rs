//! Keys, whenever the line editor is not reading them: during a turn, and in a dialog.
//!
//! What is typed ahead is kept for the next prompt, and never answers a dialog.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossterm::event::{self, Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers};

use super::Repl;
use super::tasks::Task;

const FRAME: Duration = Duration::from_millis(16);
/// A key that follows typing within this time is more of that typing.
const TYPING_PAUSE: Duration = Duration::from_millis(700);

/// Actions by the names of their keys.
pub type Bindings = HashMap<String, String>;

/// Whoever read the last key will probably want the next, so for a while none is taken as typing ahead.
pub struct KeyboardLock {
    until: Instant,
    is_of_dialog: bool,
}

impl KeyboardLock {
    /// Long enough for a quick command to finish.
    pub fn by_editor() -> Self {
        Self { until: Instant::now() + Duration::from_millis(60), is_of_dialog: false }
    }

    /// Long enough that no part of a secret lands in the draft, even on a slow machine.
    fn by_dialog() -> Self {
        Self { until: Instant::now() + Duration::from_secs(3), is_of_dialog: true }
    }

    /// The script has gone on to wait for something else.
    pub fn end_dialog(&mut self) {
        if std::mem::take(&mut self.is_of_dialog) {
            self.until = Instant::now();
        }
    }
}

/// What the next prompt starts with.
#[derive(Default)]
pub struct TypeAhead {
    pub draft: String,
    /// Where the cursor is in the draft, if not at its end.
    pub cursor: Option<usize>,
    /// Lines that were entered, and wait their turn.
    pub queued: VecDeque<String>,
    pub last_typed: Option<Instant>,
}

impl TypeAhead {
    /// Turns the queued lines back into a draft, since what they were to follow did not happen.
    pub fn unqueue(&mut self) {
        let lines = self.queued.drain(..).chain(Some(std::mem::take(&mut self.draft)).filter(|it| !it.is_empty()));
        (self.draft, self.cursor) = (lines.collect::<Vec<_>>().join("\n"), None);
    }

    fn take(&mut self, key: &Key, action: Option<&str>) {
        (self.last_typed, self.cursor) = (Some(Instant::now()), None);
        match key.name.as_str() {
            _ if action == Some("newline") => self.draft.push('\n'),
            "enter" if self.draft.ends_with('\\') => self.draft.push('\n'),
            "enter" if !self.draft.trim().is_empty() => self.queued.push_back(std::mem::take(&mut self.draft)),
            "backspace" | "ctrl+h" => drop(self.draft.pop()),
            "ctrl+w" | "alt+backspace" => self.draft.truncate(self.draft.trim_end().rfind(' ').map_or(0, |at| at + 1)),
            "ctrl+u" => self.draft.clear(),
            "up" => self.unqueue(),
            _ => self.draft += &key.text,
        }
    }
}

/// A key or a paste.
pub struct Key {
    /// Such as `a`, `enter`, `ctrl+t`, `shift+tab` or `paste`.
    pub name: String,
    /// What it types, if anything.
    pub text: String,
}

impl Key {
    pub fn of(event: &KeyEvent) -> Self {
        let has = |modifier| event.modifiers.contains(modifier);
        // AltGr arrives as both, and types a character.
        let is_chord = has(KeyModifiers::CONTROL) != has(KeyModifiers::ALT);
        let base = match event.code {
            KeyCode::Char(c) if !is_chord => {
                return Self { name: if c == ' ' { "space".into() } else { c.into() }, text: c.into() };
            }
            KeyCode::Char(' ') => "space".into(),
            KeyCode::Char(c) => c.to_lowercase().to_string(),
            KeyCode::BackTab => return Self { name: "shift+tab".into(), text: String::new() },
            KeyCode::F(number) => format!("f{number}"),
            other => format!("{other:?}").to_lowercase(),
        };
        let held = [(KeyModifiers::CONTROL, "ctrl+"), (KeyModifiers::ALT, "alt+"), (KeyModifiers::SHIFT, "shift+")];
        let prefix: String = held.into_iter().filter(|(modifier, _)| has(*modifier)).map(|(_, name)| name).collect();
        Self { name: format!("{prefix}{base}"), text: String::new() }
    }
}

/// The next key, if one comes in time. A terminal that has gone ends the REPL.
fn next_key(repl: &Repl, timeout: Duration) -> Option<Key> {
    loop {
        match event::poll(timeout).and_then(|is_ready| is_ready.then(event::read).transpose()) {
            Ok(Some(Event::Key(key))) if key.kind != KeyEventKind::Release => return Some(Key::of(&key)),
            Ok(Some(Event::Paste(text))) => {
                return Some(Key { name: "paste".into(), text: text.replace("\r\n", "\n").replace('\r', "\n") });
            }
            Ok(Some(Event::Resize(..))) => repl.screen.lock().measure(),
            Ok(Some(_)) => {}
            Ok(None) => return None,
            Err(_) => {
                repl.end.cancel();
                return None;
            }
        }
    }
}

/// Draws frames and takes keys while a script is busy. A thread does it, so that even an endless loop can be stopped.
pub fn watch(repl: Arc<Repl>) {
    std::thread::spawn(move || {
        while !repl.end.is_cancelled() {
            std::thread::sleep(FRAME);
            let claim = repl.console.lock();
            if repl.end.is_cancelled() {
                break;
            }
            while !repl.is_plain
                && Instant::now() > claim.until
                && let Some(key) = next_key(&repl, Duration::ZERO)
            {
                type_ahead(&repl, &key);
            }
            repl.screen.lock().draw();
        }
    });
}

fn type_ahead(repl: &Repl, key: &Key) {
    let action = repl.bindings.lock().get(&key.name).cloned();
    match action.as_deref() {
        _ if key.name == "ctrl+c" => repl.interrupt(),
        Some("stop") => repl.interrupt(),
        Some("suspend") => super::terminal::suspend(),
        // A command may start a turn of its own, so it waits for this one.
        Some(command) if command.starts_with('/') => repl.type_ahead.lock().queued.push_back(command.into()),
        Some(action) if !super::editor::ACTIONS.contains(&action) => repl.tasks.send(Task::Key(action.into())),
        action => {
            repl.type_ahead.lock().take(key, action);
            repl.tasks.send(Task::Tick);
        }
    }
}

/// Waits for a key that is meant for a dialog. There is none once the dialog's question has been withdrawn.
pub fn read_key(repl: &Repl) -> Option<Key> {
    let mut claim = repl.console.lock();
    while let Some(key) = repl.tasks.is_dialog_new().then(|| next_key(repl, Duration::ZERO)).flatten() {
        type_ahead(repl, &key);
    }
    repl.tasks.note_dialog_seen();
    while !repl.is_plain && !repl.end.is_cancelled() && !repl.tasks.is_withdrawn() {
        repl.screen.lock().draw();
        let Some(key) = next_key(repl, FRAME * 3) else { continue };
        let is_typing = repl.type_ahead.lock().last_typed.is_some_and(|last| last.elapsed() < TYPING_PAUSE);
        if key.name == "ctrl+c" {
            repl.interrupt();
            break;
        } else if is_typing && repl.tasks.is_asking() && key.name != "esc" {
            type_ahead(repl, &key);
        } else {
            *claim = KeyboardLock::by_dialog();
            return Some(key);
        }
    }
    None
}
