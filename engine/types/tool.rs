//! The seam between the gate and whatever does the work.
//!
//! A tool knows nothing of approval: by the time it is called, the call is allowed.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::{Answer, Arguments, Contract, Image, Question, Result, Tag};

/// Something that an agent or a script can call. Dropping the future of a call must stop its work.
///
/// ```
/// use std::sync::Arc;
///
/// use rhagent::{Arguments, Contract, Engine, Gate, Output, Result, Tool, ToolContext, async_trait};
/// use serde_json::json;
///
/// struct Whereabouts(Arc<Contract>);
///
/// #[async_trait]
/// impl Tool for Whereabouts {
///     fn contract(&self) -> &Arc<Contract> {
///         &self.0
///     }
///
///     async fn call(&self, _: Arguments, context: &ToolContext) -> Result<Output> {
///         Ok(context.cwd().display().to_string().into())
///     }
/// }
///
/// # #[tokio::main] async fn main() -> rhagent::Result<()> {
/// let contract = Contract::from_schema("pwd", "Name the working folder.", json!({ "type": "object" }));
/// let engine = Engine::builder().cwd("/").tool(Whereabouts(contract.gate(Gate::None).into())).build()?;
/// assert_eq!(engine.call_tool("pwd", json!({})).await?.text, "/");
/// # Ok(()) }
/// ```
#[async_trait]
pub trait Tool: Send + Sync {
    /// Its one description.
    fn contract(&self) -> &Arc<Contract>;

    /// Does the work.
    async fn call(&self, args: Arguments, context: &ToolContext) -> Result<Output>;

    /// Refuses arguments that cannot be right, before anyone is asked to approve them.
    fn check(&self, _args: &Arguments) -> Result<()> {
        Ok(())
    }

    /// Whether a call may run beside the others of its turn.
    fn runs_alongside(&self) -> bool {
        self.contract().tag == Tag::Observation
    }

    /// The file that this call would write, resolved, for the policy to judge.
    fn target(&self, _args: &Arguments, _context: &ToolContext) -> Result<Option<PathBuf>> {
        Ok(None)
    }

    /// The change that this call would make, as a unified diff, for the user to judge.
    fn preview(&self, _args: &Arguments, _context: &ToolContext) -> Result<Option<String>> {
        Ok(None)
    }
}

/// What a call gave: text for a model, and a value for a script.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Output {
    /// What a model reads.
    pub text: String,
    /// What a script gets, where that is not the text.
    pub value: Option<Value>,
    /// Pictures for the model.
    pub images: Vec<Image>,
    /// Bytes already gone from the middle of `text`.
    pub(crate) dropped: usize,
    /// A confined command was stopped by its confinement.
    pub(crate) was_refused: bool,
    pub(crate) diff: Option<String>,
}

impl Output {
    /// The value that a script gets.
    pub fn into_value(self) -> Value {
        self.value.unwrap_or(Value::String(self.text))
    }

    pub(crate) fn with_value(text: impl Into<String>, value: impl Into<Value>) -> Self {
        Self { text: text.into(), value: Some(value.into()), ..Self::default() }
    }
}

impl From<String> for Output {
    fn from(text: String) -> Self {
        Self { text, ..Self::default() }
    }
}

impl From<Value> for Output {
    fn from(value: Value) -> Self {
        match value {
            Value::String(text) => text.into(),
            value => Self::with_value(value.to_string(), value),
        }
    }
}

/// Where a run works.
#[derive(Debug, Clone)]
pub(crate) struct Place {
    /// The folder that the file tools may write in, with links resolved.
    pub root: PathBuf,
    /// What relative paths start from.
    pub cwd: PathBuf,
}

/// One write by a file tool, with what it takes to undo it.
pub(crate) struct FileChange<'a> {
    pub path: &'a Path,
    pub before: Option<&'a [u8]>,
    pub after: &'a [u8],
}

/// The run that a call belongs to, as a tool may use it.
#[async_trait]
pub(crate) trait Caller: Send + Sync {
    fn place(&self) -> &Place;
    #[cfg(feature = "python")]
    fn requester(&self) -> u64;
    /// Cancelled when the caller's background processes should end.
    fn ends_processes(&self) -> &CancellationToken;
    fn tools(&self) -> Vec<Arc<Contract>>;
    /// Calls one of the caller's own tools, through the gate, on behalf of the call that `context` belongs to.
    async fn call(self: Arc<Self>, name: &str, args: Arguments, context: &ToolContext) -> Result<Output>;
    async fn dispatch(self: Arc<Self>, agent: String, task: String, context: &ToolContext) -> Result<Output>;
    async fn ask(&self, question: Question) -> Answer;
    fn notice(&self, level: &str, text: &str);
    fn record_change(&self, change: FileChange<'_>);
}

/// What a tool may know and do beyond its arguments.
#[derive(Clone)]
pub struct ToolContext {
    pub(crate) caller: Arc<dyn Caller>,
    /// Cancelled when the call's result is no longer wanted, for work that outlives a dropped future.
    pub(crate) cancel: CancellationToken,
    /// The shell must run read-only.
    pub(crate) confined: bool,
    /// How many tool calls this one is nested in.
    pub(crate) nesting: usize,
}

impl ToolContext {
    /// The folder that relative paths start from.
    pub fn cwd(&self) -> &Path {
        &self.caller.place().cwd
    }

    /// Calls another of the caller's tools. The call passes the gate like any other.
    pub async fn call(&self, name: &str, args: Arguments) -> Result<Output> {
        self.caller.clone().call(name, args, self).await
    }

    /// Tells the user something, at the level `debug`, `info`, `warning` or `error`.
    pub fn log(&self, level: &str, text: &str) {
        self.caller.notice(level, text);
    }
}
