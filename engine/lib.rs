//! A coding-agent engine that scripts reshape.
//!
//! An [`Engine`] runs agents: a model, a prompt and a set of tools behind one gate. It reads no home or project
//! unless asked, never prints or exits, and installs no signal handler. It needs a Tokio runtime.
//!
//! ```
//! use rhagent::{Delta, Engine, Model, ModelError, Reply, Request, RunOptions, async_trait};
//!
//! struct Parrot;
//!
//! #[async_trait]
//! impl Model for Parrot {
//!     async fn respond(&self, request: Request<'_>, _: &(dyn Fn(Delta) + Send + Sync)) -> Result<Reply, ModelError> {
//!         Ok(Reply::answer(request.messages[0].text()))
//!     }
//! }
//!
//! # #[tokio::main] async fn main() -> rhagent::Result<()> {
//! // With a provider, this would be `.model("anthropic:MODEL_ID")`.
//! let engine = Engine::builder().custom_model(Parrot).build()?;
//! let result = engine.run("Hello", RunOptions::new())?.await;
//! assert_eq!(result.text, "Hello");
//! # Ok(()) }
//! ```

#![warn(missing_docs)]

pub use async_trait::async_trait;
pub use rhagent_core::{
    Agent, Approval, ApprovalRequest, Arguments, Contract, Delta, Error, ErrorKind, Event, EventKind, Field, Gate,
    Image, Message, Mode, Model, ModelError, Origin, Output, Problem, Question, Reply, Request, Result, RunResult,
    Severity, Status, Tag, Tool, ToolCall, ToolContext, ToolResult, ToolSet, Usage,
};
pub use rhagent_host::{
    Budget, Builder, Conversation, Engine, Executed, Rewind, Rewound, Run, RunOptions, Undone, Workspace,
};
pub use rhagent_tools::FunctionTool;
pub use {rhai, schemars, serde_json};
