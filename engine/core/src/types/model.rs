//! The seam between the loop and whatever answers it.

use super::Background;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use super::{Contract, Memory, Message, Reply};

/// Something that takes a turn in a conversation. Retries are the engine's job, not the model's.
///
/// ```
/// use rhagent::{Delta, Engine, Message, Model, ModelError, Reply, Request, RunOptions, ToolCall, async_trait};
///
/// /// Lists the files, then says what it saw.
/// struct Lister;
///
/// #[async_trait]
/// impl Model for Lister {
///     async fn respond(&self, request: Request<'_>, _: &(dyn Fn(Delta) + Send + Sync)) -> Result<Reply, ModelError> {
///         Ok(match request.messages.last() {
///             Some(Message::Tool(result)) => Reply::answer(&result.text),
///             _ => Reply::calling([ToolCall::new("list_files", serde_json::json!({ "depth": 1 }))]),
///         })
///     }
/// }
///
/// # #[tokio::main] async fn main() -> rhagent::Result<()> {
/// let engine = Engine::builder().custom_model(Lister).build()?;
/// assert!(engine.run("What is here?", RunOptions::new())?.await.text.contains("Cargo.toml"));
/// # Ok(()) }
/// ```
#[async_trait]
pub trait Model: Send + Sync {
    /// Answers `request`, passing pieces to `on_delta` as they come. Text that is only returned is shown whole.
    async fn respond(
        &self,
        request: Request<'_>,
        on_delta: &(dyn Fn(Delta) + Send + Sync),
    ) -> Result<Reply, ModelError>;
}

/// All that a model needs for one turn.
#[derive(Debug, Clone, Copy)]
pub struct Request<'a> {
    /// The system prompt.
    pub system: &'a str,
    /// The conversation so far.
    pub messages: &'a [Message],
    /// The tools of this run.
    pub tools: &'a [Arc<Contract>],
    /// False on a last turn, which keeps `tools` so that cached prefixes stay valid but must call none.
    pub may_call_tools: bool,
    /// How hard to reason, such as `low` or `high`.
    pub effort: Option<&'a str>,
    /// The same for every request of a conversation, so that a provider can route them to one cache. May be empty.
    pub cache_key: &'a str,
    /// Where a model may keep its encoding of `messages`. While the memory is the same, they only grow at the end.
    pub memory: Option<&'a Memory>,
    /// What a script that answers it starts belongs to this.
    #[doc(hidden)]
    pub background: Option<&'a Arc<Background>>,
}

impl<'a> Request<'a> {
    /// A request that stands alone, with no tools.
    pub fn new(system: &'a str, messages: &'a [Message]) -> Self {
        let (effort, memory, background) = (None, None, None);
        Self { system, messages, tools: &[], may_call_tools: false, effort, cache_key: "", memory, background }
    }
}

/// A piece of a reply that is still arriving.
#[derive(Debug, Clone)]
pub enum Delta {
    /// Part of the answer.
    Text(String),
    /// Part of the reasoning.
    Reasoning(String),
}

/// Why a turn failed, sorted by what the engine should do next.
#[derive(Debug, Clone)]
pub enum ModelError {
    /// Try again, after the given pause if there is one.
    Transient(String, Option<Duration>),
    /// Try again, and slow down every run that uses this model.
    RateLimited(String, Option<Duration>),
    /// The conversation is too long: summarise, then try again.
    Overflow(String),
    /// No request can succeed, as with a refused key or an unknown model.
    Unusable(String),
    /// This request is wrong.
    Rejected(String),
    /// The model, or its provider's filter, would not answer.
    Refused(String),
}

impl ModelError {
    pub fn message_mut(&mut self) -> &mut String {
        let (Self::Transient(message, _)
        | Self::RateLimited(message, _)
        | Self::Overflow(message)
        | Self::Unusable(message)
        | Self::Rejected(message)
        | Self::Refused(message)) = self;
        message
    }
}

impl std::fmt::Display for ModelError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (Self::Transient(message, _)
        | Self::RateLimited(message, _)
        | Self::Overflow(message)
        | Self::Unusable(message)
        | Self::Rejected(message)
        | Self::Refused(message)) = self;
        f.write_str(message)
    }
}

impl std::error::Error for ModelError {}
