//! What a session asks of whoever drives it. The defaults suit one that has no keyboard.

use std::path::Path;

use rhagent_core::script::Fallible;
use rhagent_core::{Event, Result};
use rhagent_sandbox::process::{Finished, Launch};
use rhai::Dynamic;
use serde_json::Value;

use crate::view::text::Text;

/// Calls a function of the scripts by name.
pub type CallHook<'a> = &'a dyn Fn(&str) -> Result<Dynamic>;
pub type RunCommand<'a> = &'a dyn Fn(Launch) -> Fallible<Finished>;

pub trait FrontEnd: Send + Sync {
    /// With an editor, `editor.rhai` has the hooks in place of `repl.rhai`.
    fn editor(&self) -> Option<&dyn Editor> {
        None
    }

    /// Fails for reloaded scripts that it could not work with.
    fn check(&self, _: CallHook) -> Result<()> {
        Ok(())
    }

    /// Whether an extension's message begins a turn, as it does where a person can watch and stop one.
    fn begins_turns(&self) -> bool {
        false
    }

    /// Sees each event as it happens, on any thread.
    fn notice(&self, _: &Event) {}

    /// What the next prompt starts with.
    fn draft(&self) -> String {
        String::new()
    }

    fn set_draft(&self, _: String) {}

    /// Takes back the lines that were queued behind a turn which the user has stopped.
    fn give_back(&self, _: Vec<String>) {}

    /// Handles a line that it sent as [`Task::Steer`](super::tasks::Task::Steer).
    fn steer(&self, _: String) {}

    /// `light` or `dark`, if that is known.
    fn background(&self) -> Option<&'static str> {
        None
    }

    /// The script has drawn what may be a menu, or has gone on to wait for something else.
    fn expect_keys(&self, _: bool) {}

    /// The `name` and `text` of a key that is meant for a dialog.
    fn read_key(&self) -> Option<Value> {
        None
    }

    /// A line that a person types for a dialog.
    fn read_line(&self, _prompt: &Text) -> Result<Option<String>> {
        Ok(None)
    }

    /// A text as the user leaves it in their own editor.
    fn edit_text(&self, text: &str) -> Result<String> {
        Ok(text.into())
    }

    /// Lends its terminal to a shell command, if it has one.
    fn run_on_terminal(&self, _command: &str, _cwd: &Path, _: RunCommand) -> Fallible<Option<Finished>> {
        Ok(None)
    }
}

pub trait Editor {
    fn update(&self, update: Value);

    /// Blocks until the editor answers. It is `None` if the editor refuses, or once `is_cancelled`.
    fn request(&self, method: &str, params: Value, is_cancelled: &dyn Fn() -> bool) -> Option<Value>;
}
