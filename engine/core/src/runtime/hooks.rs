//! The points at which the loop calls extensions, and what passes each way.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::edited::EditedMessage;
use super::options::RunOptions;
use crate::types::{Arguments, Decision, Error, EventKind, EventSink, Message, Stores};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Hook {
    Start,
    Step,
    ModelError,
    Compact,
    Call,
    Tool,
    Confirm,
    Result,
    Dispatch,
    Stop,
    End,
    Event,
    Close,
    Open,
}

/// What one extension's hook returned, other than `()`.
#[derive(Debug, Clone, PartialEq)]
pub enum HookAnswer {
    Decision(Decision),
    Stop(String),
    Text(String),
}

/// What the policy, the mode and each `on_tool` make of a call.
pub struct Ruling {
    pub decision: Decision,
    /// Whatever the decision, the call needs approval first. A confined command then stays confined.
    pub asks: bool,
    /// The rule, the mode or the extension that had the last word.
    pub by: Arc<str>,
}

/// A hook's argument on the way in, and on the way out what the hooks made of it.
#[derive(Default)]
pub struct HookData {
    pub fields: Arguments,
    pub messages: Option<Arc<Vec<Message>>>,
    /// The messages, if a hook set them.
    pub edited: Option<Vec<EditedMessage>>,
    /// For `on_result`, the text as the hooks so far have left it.
    pub output: Option<String>,
    /// In the order that the hooks ran.
    pub answers: Vec<HookAnswer>,
    /// The extension that gave the last of those.
    pub answered_by: Arc<str>,
}

impl HookData {
    pub fn of(fields: serde_json::Value) -> Self {
        let fields = if let serde_json::Value::Object(fields) = fields { fields } else { Arguments::new() };
        Self { fields, ..Self::default() }
    }

    pub fn text(&self, field: &str) -> Option<&str> {
        self.fields.get(field)?.as_str()
    }

    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.answers.iter().filter_map(|answer| if let HookAnswer::Text(text) = answer { Some(&**text) } else { None })
    }

    pub fn denial(&self) -> Option<&str> {
        if let Some(HookAnswer::Decision(Decision::Deny(reason))) = self.answers.last() { Some(reason) } else { None }
    }

    pub fn decided(&self, decision: Decision) -> bool {
        self.answers.contains(&HookAnswer::Decision(decision))
    }
}

/// The run that a hook belongs to, as the hook may use it.
#[derive(Clone)]
pub struct HookContext {
    /// What work that the hook starts begins from.
    pub options: RunOptions,
    pub stores: Stores,
    pub cancel: CancellationToken,
    /// Sends an event as the run's own.
    pub emit: Arc<dyn Fn(EventKind) + Send + Sync>,
    /// Passes on the events of work that the hook starts.
    pub forward: EventSink,
}

/// For the fault of a value that a hook has set, which is only found once all the hooks have run.
pub fn set_by_hook(fault: Error) -> Error {
    let message = format!("a hook's choice failed (--trace-hooks shows whose): {}", fault.message());
    fault.with_message(message)
}
