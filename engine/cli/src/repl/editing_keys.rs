//! What keys and pastes do in the line editor: the script's bindings first, and then Emacs's or vi's.

use std::sync::Arc;

use crossterm::event::Event;
use parking_lot::Mutex;
use reedline::{EditCommand, EditMode, Emacs, PromptEditMode, ReedlineEvent, ReedlineRawEvent, Vi};

use super::keys::{Bindings, Key, on_latin_layout};
use super::state::Repl;
use crate::session::Session;

pub const MENU: &str = "completions";

pub struct Keys {
    bindings: Bindings,
    usual: Box<dyn EditMode>,
    /// Only the main prompt has it.
    session: Option<Arc<Session>>,
    before_cursor: Arc<Mutex<String>>,
    /// The name of the key before this one, for a binding such as `esc esc`.
    last: String,
}

impl Keys {
    pub fn new(repl: &Repl, is_main: bool, before_cursor: Arc<Mutex<String>>) -> Self {
        let mut bindings = repl.bindings.lock().clone();
        bindings.retain(|_, action| is_main || action == "newline");
        let is_vi = bindings.values().any(|action| action == "vi");
        let usual: Box<dyn EditMode> = if is_vi { Box::<Vi>::default() } else { Box::<Emacs>::default() };
        Self { bindings, usual, session: is_main.then(|| repl.session.clone()), before_cursor, last: String::new() }
    }

    fn paste(&self, text: &str) -> ReedlineEvent {
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let before = self.before_cursor.lock().clone();
        let ask = |session: &Arc<Session>| {
            session.scripts().call(session, "on_paste", [text.clone().into(), before.into()]).ok()
        };
        let inserted = self.session.as_ref().and_then(ask).and_then(|it| it.into_string().ok());
        ReedlineEvent::Edit(vec![EditCommand::InsertString(inserted.unwrap_or(text))])
    }
}

impl EditMode for Keys {
    fn parse_event(&mut self, event: ReedlineRawEvent) -> ReedlineEvent {
        let event = match Event::from(event) {
            Event::Paste(text) => return self.paste(&text),
            Event::Key(key) => Event::Key(on_latin_layout(key)),
            other => other,
        };
        let name = event.as_key_event().map(|key| Key::of(&key).name).unwrap_or_default();
        let pair = format!("{} {name}", std::mem::replace(&mut self.last, name.clone()));
        match self.bindings.get(&pair).or(self.bindings.get(&name)).map(String::as_str) {
            _ if name == "esc" && self.session.is_none() => ReedlineEvent::CtrlC,
            Some("newline") => ReedlineEvent::Edit(vec![EditCommand::InsertNewline]),
            Some("search") => ReedlineEvent::SearchHistory,
            Some("complete") => {
                ReedlineEvent::UntilFound(vec![ReedlineEvent::Menu(MENU.into()), ReedlineEvent::MenuNext])
            }
            // These act on a running turn, and leave the key its usual meaning here.
            Some(action) if !["stop", "vi", "background"].contains(&action) => {
                ReedlineEvent::ExecuteHostCommand(action.into())
            }
            _ => ReedlineRawEvent::try_from(event).map_or(ReedlineEvent::None, |event| self.usual.parse_event(event)),
        }
    }

    fn edit_mode(&self) -> PromptEditMode {
        self.usual.edit_mode()
    }
}
