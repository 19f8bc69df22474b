//! What a run reports while it works. One type feeds the REPL, `--json`, Rust and Python alike.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Arguments, Usage};

/// Where a run sends its events.
pub(crate) type EventSink = Arc<dyn Fn(Event) + Send + Sync>;

/// One thing that happened in a run or in one of its subagents.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Event {
    /// What happened.
    #[serde(flatten)]
    pub kind: EventKind,
    /// The name of the agent it happened to.
    pub agent: String,
    /// The id of that agent's run.
    pub run: String,
    /// For a subagent, the id of the run that dispatched it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent: Option<String>,
}

/// The kinds of [`Event`]. In JSON, the variant's name is the `type`.
#[derive(Debug, Clone, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum EventKind {
    /// A run began.
    #[non_exhaustive]
    Start {
        /// The model that serves it.
        model: String,
        /// What it was asked.
        task: String,
    },
    /// The next piece of the answer.
    #[non_exhaustive]
    Text {
        /// The piece.
        text: String,
    },
    /// The next piece of the model's reasoning.
    #[non_exhaustive]
    Reasoning {
        /// The piece.
        text: String,
    },
    /// A tool was called. Exactly one `ToolResult` with this id follows.
    #[non_exhaustive]
    ToolCall {
        /// The call's id.
        id: String,
        /// The tool's name.
        tool: String,
        /// Its arguments.
        args: Arguments,
    },
    /// A call needed approval, and this is how that went.
    #[non_exhaustive]
    Approval {
        /// The call's id.
        id: String,
        /// The tool's name.
        tool: String,
        /// `approved`, `declined`, or `unanswered` when nobody was there.
        outcome: &'static str,
    },
    /// A call ended.
    #[non_exhaustive]
    ToolResult {
        /// The call's id.
        id: String,
        /// The tool's name.
        tool: String,
        /// What the caller was told.
        text: String,
        /// Whether it failed.
        is_error: bool,
        /// The change that a file tool made, as a unified diff.
        #[serde(skip_serializing_if = "Option::is_none")]
        diff: Option<String>,
    },
    /// A request failed and will be sent again. Text streamed for that request is void.
    #[non_exhaustive]
    Retry {
        /// How many tries have failed.
        attempt: u32,
        /// The pause before the next.
        wait_ms: u64,
        /// What went wrong.
        reason: String,
    },
    /// Something the user should know.
    #[non_exhaustive]
    Notice {
        /// `debug`, `info`, `warning` or `error`.
        level: String,
        /// The news.
        text: String,
    },
    /// A run ended. The last event is always the top run's result.
    Result(RunResult),
}

/// How a run ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Status {
    /// The model answered.
    Ok,
    /// A provider or a script failed.
    Failed,
    /// A limit on steps or tokens ended it.
    Limit,
    /// It answered, but a call needed an approval that nobody was there to give.
    Blocked,
    /// It was cancelled.
    Interrupted,
}

/// The end of a run.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct RunResult {
    /// How it ended.
    pub status: Status,
    /// The final message.
    pub text: String,
    /// The answer as JSON when a schema was given, else null.
    pub data: Value,
    /// Tokens spent, subagents included.
    pub usage: Usage,
    /// The id of the stored conversation, if there is one.
    pub conversation: Option<String>,
    /// Why it failed or was stopped.
    pub error: Option<String>,
    /// How many turns the model took.
    pub steps: u32,
    /// Trying other work would fail in the same way, as with a refused key.
    #[serde(skip)]
    pub(crate) fatal: bool,
}

impl RunResult {
    /// The structured answer as a type of yours. It fails, with the cause, unless the run ended `ok`.
    ///
    /// ```
    /// # use rhagent::*;
    /// # struct Parrot;
    /// # #[async_trait] impl Model for Parrot {
    /// #     async fn respond(&self, it: Request<'_>, _: &(dyn Fn(Delta) + Send + Sync)) -> Result<Reply, ModelError> {
    /// #         Ok(Reply::answer(it.messages[0].text().lines().next().unwrap()))
    /// #     }
    /// # }
    /// # #[tokio::main] async fn main() -> Result<()> {
    /// # let engine = Engine::builder().custom_model(Parrot).build()?;
    /// let result = engine.run("[1, 2]", RunOptions::new().schema_of::<Vec<u8>>())?.await;
    /// assert_eq!(result.parse::<Vec<u8>>()?, [1, 2]);
    /// # Ok(()) }
    /// ```
    pub fn parse<T: serde::de::DeserializeOwned>(&self) -> super::Result<T> {
        use super::{Error, ErrorKind};
        let (kind, cause) = match self.status {
            Status::Ok => {
                let misfit = |error| Error::failed(format!("the answer does not fit the type: {error}"));
                return T::deserialize(&self.data).map_err(misfit);
            }
            Status::Blocked => (ErrorKind::Blocked, "a call needed an approval that nobody was there to give"),
            Status::Interrupted => (ErrorKind::Interrupted, "interrupted"),
            Status::Failed | Status::Limit => (ErrorKind::Failed, "the run ended without an answer"),
        };
        Err(Error::new(kind, self.error.as_deref().unwrap_or(cause)))
    }

    pub(crate) fn new(status: Status) -> Self {
        Self {
            status,
            text: String::new(),
            data: Value::Null,
            usage: Usage::default(),
            conversation: None,
            error: None,
            steps: 0,
            fatal: false,
        }
    }

    pub(crate) fn from_error(error: &super::Error) -> Self {
        let status = match error.kind() {
            super::ErrorKind::Interrupted => Status::Interrupted,
            super::ErrorKind::Blocked => Status::Blocked,
            _ => Status::Failed,
        };
        Self { error: Some(error.to_string()), ..Self::new(status) }
    }
}
