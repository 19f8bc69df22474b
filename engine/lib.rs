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
    Agent, Approval, ApprovalRequest, Arguments, Budget, Confinable, Contract, Conversation, Delta, Effects, Error,
    ErrorKind, Event, EventKind, Field, FunctionTool, Gate, Image, Message, Model, ModelError, Origin, Output, Place,
    Problem, Question, Reply, Request, Result, Rewind, Rewound, Run, RunOptions, RunResult, Severity, Status,
    StopReason, Tag, Tool, ToolCall, ToolContext, ToolResult, ToolSet, Undone, Usage,
};
pub use rhagent_host::{Builder, Engine, Executed, Workspace};
pub use {rhai, schemars, serde_json};
