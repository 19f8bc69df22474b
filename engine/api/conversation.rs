//! A conversation, as an embedding program holds it.

use std::sync::Arc;

use parking_lot::Mutex;

use super::Engine;
use crate::agent::{Chat, Run, RunOptions};
use crate::types::{Message, Result};

/// Runs that share a history. Turns take place one at a time, in the order they were sent.
///
/// ```
/// # use rhagent::*;
/// # struct Parrot;
/// # #[async_trait] impl Model for Parrot {
/// #     async fn respond(&self, it: Request<'_>, _: &(dyn Fn(Delta) + Send + Sync)) -> Result<Reply, ModelError> {
/// #         Ok(Reply::answer(it.messages[0].text()))
/// #     }
/// # }
/// # #[tokio::main] async fn main() -> Result<()> {
/// # let engine = Engine::builder().custom_model(Parrot).build()?;
/// let chat = engine.conversation();
/// chat.send("My colour is teal.", RunOptions::new())?.await;
/// chat.send("What is my colour?", RunOptions::new())?.await;
/// assert_eq!(chat.messages()?.len(), 4);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Conversation {
    engine: Engine,
    chat: Chat,
    /// Who was sent the last turn. The history cannot say while that turn runs.
    agent: Arc<Mutex<Option<String>>>,
}

impl Conversation {
    pub(super) fn new(engine: &Engine, chat: Chat) -> Self {
        Self { engine: engine.clone(), agent: Arc::new(chat.agent().into()), chat }
    }

    /// Starts the next turn. Unless `options` name an agent, the one that took the last turn takes this one.
    ///
    /// # Panics
    /// Outside a Tokio runtime.
    pub fn send(&self, prompt: impl Into<String>, options: RunOptions) -> Result<Run> {
        let mut last = self.agent.lock();
        let agent = options.agent.clone().or_else(|| last.clone());
        let run =
            self.chat.send(&self.engine.runtime(), prompt.into(), RunOptions { agent: agent.clone(), ..options })?;
        *last = agent;
        Ok(run)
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

impl std::fmt::Debug for Conversation {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Conversation").field("id", &self.id()).finish_non_exhaustive()
    }
}
