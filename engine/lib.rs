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
#![deny(unsafe_code)]
#![cfg_attr(
    not(feature = "cli"),
    allow(dead_code, unused_imports, reason = "some of the engine serves only the command")
)]

// In order of dependence: a module imports only those above it.
mod types;

mod config;

mod table;

mod bash;

#[allow(unsafe_code)]
mod process;

#[allow(unsafe_code)]
mod sandbox;

mod snapshot;

mod model;

mod catalog;

mod tools;

mod agent;

mod script;

mod api;

mod batch;

#[cfg(feature = "cli")]
mod console;

#[cfg(feature = "cli")]
mod repl;

#[cfg(feature = "cli")]
mod acp;

#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;

#[cfg(feature = "python")]
mod python;

pub(crate) use agent::Journal;
pub use agent::{Budget, Conversation, Executed, Rewind, Rewound, Run, RunOptions, Undone, Workspace};
pub use api::{Builder, Engine};
pub use async_trait::async_trait;
pub use tools::FunctionTool;
pub use types::{
    Agent, Approval, ApprovalRequest, Arguments, Contract, Delta, Error, ErrorKind, Event, EventKind, Field, Gate,
    Image, Message, Mode, Model, ModelError, Origin, Output, Problem, Question, Reply, Request, Result, RunResult,
    Severity, Status, Tag, Tool, ToolCall, ToolContext, ToolResult, ToolSet, Usage,
};
pub use {rhai, schemars, serde_json};
