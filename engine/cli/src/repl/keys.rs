//! Keys by name, who may read them, and what has been typed while the line editor was not reading.

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

/// The actions of keys that Rust carries out. Any other is the script's.
pub const ACTIONS: [&str; 7] = ["newline", "complete", "search", "editor", "suspend", "stop", "vi"];

/// Actions by the names of their keys.
pub type Bindings = HashMap<String, String>;

/// Whoever read the last key will probably want the next, so for a while none is taken as typing ahead.
pub struct KeyboardLock {
    pub until: Instant,
    is_of_dialog: bool,
}

impl KeyboardLock {
    /// Long enough for a quick command to finish.
    pub fn by_editor() -> Self {
        Self { until: Instant::now() + Duration::from_millis(60), is_of_dialog: false }
    }

    /// Long enough that no part of a secret lands in the draft, even on a slow machine.
    pub fn by_dialog() -> Self {
        Self { until: Instant::now() + Duration::from_secs(3), is_of_dialog: true }
    }

    /// The script has drawn what may be a menu, so the next keys are left for it to read.
    pub fn expect_dialog(&mut self) {
        if !self.is_of_dialog {
            *self = Self::by_dialog();
        }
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

    pub last_typed: Option<Instant>,
}

impl TypeAhead {
    pub fn set(&mut self, draft: String) {
        if self.draft != draft {
            (self.draft, self.cursor) = (draft, None);
        }
    }

    /// Turns lines that were queued back into a draft.
    pub fn put_back(&mut self, lines: Vec<String>) {
        let lines = lines.into_iter().chain(Some(std::mem::take(&mut self.draft)).filter(|it| !it.is_empty()));
        (self.draft, self.cursor) = (lines.collect::<Vec<_>>().join("\n"), None);
    }

    /// Edits the draft. Gives the line if the key enters it; the key that otherwise completes queues it instead.
    pub fn take(&mut self, key: &Key, action: Option<&str>, queued: &mut VecDeque<String>) -> Option<String> {
        (self.last_typed, self.cursor) = (Some(Instant::now()), None);
        match key.name.as_str() {
            _ if action == Some("newline") => self.draft.push('\n'),
            "enter" if self.draft.ends_with('\\') => self.draft.push('\n'),
            "enter" if !self.draft.trim().is_empty() => return Some(std::mem::take(&mut self.draft)),
            _ if action == Some("complete") && !self.draft.trim().is_empty() => {
                queued.push_back(std::mem::take(&mut self.draft));
            }
            "backspace" | "ctrl+h" => drop(self.draft.pop()),
            "ctrl+w" | "alt+backspace" => self.draft.truncate(self.draft.trim_end().rfind(' ').map_or(0, |at| at + 1)),
            "ctrl+u" => self.draft.clear(),
            "up" => self.put_back(queued.drain(..).collect()),
            _ => self.draft += &key.text,
        }
        None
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
        let event = on_latin_layout(*event);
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

/// Under the kitty protocol, Ctrl+C on a Russian layout arrives as Ctrl+С. This gives the letter that the key has in English.
pub fn on_latin_layout(event: KeyEvent) -> KeyEvent {
    const LATIN: &str = "qwertyuiopasdfghjklzxcvbnm";
    const OTHERS: [&str; 3] =
        ["йцукенгшщзфывапролдячсмить", "йцукенгшщзфівапролдячсмить", ";ςερτυθιοπασδφγηξκλζχψωβνμ"];
    let is_chord = event.modifiers.contains(KeyModifiers::CONTROL) != event.modifiers.contains(KeyModifiers::ALT);
    let typed = event.code.as_char().filter(|letter| is_chord && !letter.is_ascii());
    let mut keys = OTHERS.iter().flat_map(|layout| layout.chars().zip(LATIN.chars()));
    keys.find(|(own, _)| Some(*own) == typed)
        .map_or(event, |(_, latin)| KeyEvent { code: KeyCode::Char(latin), ..event })
}
