//! A conversation, as an embedding program holds it.

use super::Engine;
use crate::agent::{Chat, Run, RunOptions};
use crate::types::{Message, Result};

/// Runs that share a history. Turns take place one at a time, in the order they were sent.
#[derive(Clone)]
pub struct Conversation {
    engine: Engine,
    chat: Chat,
}

impl Conversation {
    pub(super) fn new(engine: &Engine, chat: Chat) -> Self {
        Self { engine: engine.clone(), chat }
    }

    /// Starts the next turn. Unless `options` name an agent, the one that took the last turn takes this one.
    ///
    /// # Panics
    /// Outside a Tokio runtime.
    pub fn send(&self, prompt: impl Into<String>, options: RunOptions) -> Result<Run> {
        let agent = options.agent.clone().or_else(|| self.chat.agent());
        self.chat.send(&self.engine.runtime(), prompt.into(), RunOptions { agent, ..options })
    }

    /// The id to resume it by, if it is saved.
    pub fn id(&self) -> Option<String> {
        self.chat.id()
    }

    /// The history that the next turn will send. It fails during a turn.
    pub fn messages(&self) -> Result<Vec<Message>> {
        self.chat.messages()
    }
}
