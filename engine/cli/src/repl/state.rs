//! What the threads share that read the terminal's keys.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use parking_lot::Mutex;

use super::history::History;
use super::keys::{Bindings, KeyboardLock, TypeAhead};
use crate::console::write_raw;
use crate::session::Session;

pub struct Repl {
    pub session: Arc<Session>,
    /// Why the bell should ring when the REPL next waits for the user.
    pub attention: Mutex<Option<String>>,
    /// Held by whoever reads keys or draws.
    pub console: Mutex<KeyboardLock>,
    pub type_ahead: Mutex<TypeAhead>,
    pub bindings: Mutex<Bindings>,
    pub history: Mutex<History>,
    /// Makes the line editor return.
    pub wake: Arc<AtomicBool>,
}

impl Repl {
    pub fn new(session: Arc<Session>, wake: Arc<AtomicBool>) -> Self {
        Self {
            history: History::open(&session.engine.config().paths).into(),
            attention: Mutex::default(),
            console: KeyboardLock::by_editor().into(),
            type_ahead: Mutex::default(),
            bindings: Mutex::default(),
            session,
            wake,
        }
    }

    /// Calls the user back, if a script has asked for that.
    pub fn ring(&self) {
        if let Some(reason) = self.attention.lock().take() {
            let reason: String = reason.chars().filter(|c| !c.is_control()).take(200).collect();
            // A notification for the terminals that show one, then the bell for all.
            write_raw(&format!("\x1b]9;rhagent: {reason}\x07\x07"));
        }
    }

    pub fn remember(&self, line: &str) {
        self.history.lock().add(line, &self.session.engine.config().keys);
    }
}
