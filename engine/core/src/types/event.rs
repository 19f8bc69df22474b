//! What a run reports while it works. One type feeds the REPL, `--json`, Rust and Python alike.

use std::sync::Arc;
use std::time::SystemTime;

use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;

use super::{Arguments, Question, StopReason, Usage};

/// Where a run sends its events.
pub type EventSink = Arc<dyn Fn(Event) + Send + Sync>;

/// One thing that happened in a run or in one of its subagents.
#[derive(Debug, Clone, Serialize)]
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
    /// For a subagent, the id of the call that started it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub call: Option<String>,
    /// When it happened. In JSON, this is RFC 3339 in UTC.
    #[serde(serialize_with = "as_rfc_3339")]
    pub time: SystemTime,
}

impl Event {
    pub fn new(kind: EventKind, agent: &str, run: &str) -> Self {
        Self { kind, agent: agent.into(), run: run.into(), parent: None, call: None, time: SystemTime::now() }
    }
}

fn as_rfc_3339<S: Serializer>(time: &SystemTime, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&format_args!("{:.3}", jiff::Timestamp::try_from(*time).unwrap_or_default()))
}

/// The kinds of [`Event`]. In JSON, the variant's name is the `type`.
#[derive(Debug, Clone, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum EventKind {
    /// A run began.
    Start {
        /// The model that serves it.
        model: String,
        /// What it was asked.
        task: String,
    },
    /// The next piece of the answer.
    Text {
        /// The piece.
        text: String,
    },
    /// The next piece of the model's reasoning.
    Reasoning {
        /// The piece.
        text: String,
    },
    /// A tool was called. Exactly one `ToolResult` with this id follows.
    ToolCall {
        /// The call's id.
        id: String,
        /// The tool's name.
        tool: String,
        /// Its arguments.
        args: Arguments,
    },
    /// A call needed approval, and this is how that went.
    Approval {
        /// The call's id.
        id: String,
        /// The tool's name.
        tool: String,
        /// `approved`, `declined`, or `unanswered` when nobody was there.
        outcome: &'static str,
    },
    /// A call ended.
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
    Retry {
        /// How many tries have failed.
        attempt: u32,
        /// The pause before the next.
        wait_ms: u64,
        /// What went wrong.
        reason: String,
    },
    /// Something the user should know.
    Notice {
        /// `debug`, `info`, `warning`, `error`, or `attention` when the user should be called back to the screen.
        level: String,
        /// The news.
        text: String,
    },
    /// A run ended. The last event is always the top run's result.
    Result(RunResult),
    /// A model request ended. Summaries count, and so do failed requests that were billed.
    Step {
        /// The model that served it.
        model: String,
        /// Its tokens.
        usage: Usage,
        /// Its cost in dollars, if the model's price is known.
        cost: Option<f64>,
        /// How long it took.
        ms: u64,
    },
    /// What a running command has printed since the last such event. A command that ends at once has none.
    ToolOutput {
        /// The call's id.
        id: String,
        /// The output.
        text: String,
    },
    /// A message joined the running turn.
    Steer {
        /// The message.
        text: String,
    },
    /// An extension's message joined the running turn, or began it.
    Wake {
        /// The extension's name.
        source: String,
        /// The message.
        text: String,
    },
    /// In an interactive conversation, a call waits for [`Conversation::answer`](crate::Conversation::answer).
    ApprovalRequest {
        /// The id to answer it by.
        request: String,
        /// The call's id.
        id: String,
        /// The tool's name.
        tool: String,
        /// Its arguments.
        args: Arguments,
        /// The file that it would write.
        path: Option<String>,
        /// Protected paths that are links to that file.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        aliases: Vec<String>,
        /// The change that it would make there, as a unified diff.
        diff: Option<String>,
        /// The command has already run read-only, and the sandbox refused something.
        blocked: bool,
        /// What the answer `{"always": "conversation"}` or `{"always": "project"}` would cover, in words.
        #[serde(skip_serializing_if = "Option::is_none")]
        always: Option<String>,
    },
    /// In an interactive conversation, a form waits for [`Conversation::answer`](crate::Conversation::answer).
    Question {
        /// The id to answer it by.
        request: String,
        /// What is asked.
        #[serde(flatten)]
        question: Question,
    },
}

impl EventKind {
    /// Every `type`.
    pub const NAMES: [&str; 15] = [
        "start",
        "text",
        "reasoning",
        "tool_call",
        "approval",
        "tool_result",
        "retry",
        "notice",
        "result",
        "step",
        "tool_output",
        "steer",
        "wake",
        "approval_request",
        "question",
    ];

    /// Its `type` in JSON.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Start { .. } => "start",
            Self::Text { .. } => "text",
            Self::Reasoning { .. } => "reasoning",
            Self::ToolCall { .. } => "tool_call",
            Self::Approval { .. } => "approval",
            Self::ToolResult { .. } => "tool_result",
            Self::Retry { .. } => "retry",
            Self::Notice { .. } => "notice",
            Self::Result(_) => "result",
            Self::Step { .. } => "step",
            Self::ToolOutput { .. } => "tool_output",
            Self::Steer { .. } => "steer",
            Self::Wake { .. } => "wake",
            Self::ApprovalRequest { .. } => "approval_request",
            Self::Question { .. } => "question",
        }
    }
}

/// How a run ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// The model answered.
    Ok,
    /// A provider or a script failed.
    Failed,
    /// A limit on steps, tokens, cost or time ended it, or a hook stopped it.
    Limit,
    /// It answered, but a call needed an approval that nobody was there to give.
    Blocked,
    /// It was cancelled.
    Interrupted,
}

/// The end of a run.
#[derive(Debug, Clone, Serialize)]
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
    /// Which limit ended it, or that the model would not answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stop_reason: Option<StopReason>,
    /// How many replies the model gave.
    pub steps: u32,
    /// The model that served its last step.
    pub model: Option<String>,
    /// Dollars spent, subagents included. It is `None` if the price of any request is unknown.
    pub cost: Option<f64>,
    /// Steering messages that the run ended without sending.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unsent: Vec<String>,
    /// Trying other work would fail in the same way, as with a refused key.
    #[serde(skip)]
    pub fatal: bool,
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

    /// Whether other runs would fail in the same way, as with a refused key.
    pub fn is_fatal(&self) -> bool {
        self.fatal
    }

    pub fn new(status: Status) -> Self {
        Self {
            status,
            text: String::new(),
            data: Value::Null,
            usage: Usage::default(),
            conversation: None,
            error: None,
            stop_reason: None,
            steps: 0,
            model: None,
            cost: Some(0.0),
            unsent: Vec::new(),
            fatal: false,
        }
    }

    pub fn from_error(error: &super::Error) -> Self {
        let status = match error.kind() {
            super::ErrorKind::Interrupted => Status::Interrupted,
            super::ErrorKind::Blocked => Status::Blocked,
            super::ErrorKind::Limit => Status::Limit,
            _ => Status::Failed,
        };
        Self { error: Some(error.to_string()), stop_reason: error.stop_reason(), ..Self::new(status) }
    }
}
