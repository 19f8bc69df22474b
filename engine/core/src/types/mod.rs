//! The words that every other module speaks: messages, events, errors, contracts and the traits at the seams.
//!
//! Nothing here does I/O.

mod agent;
mod buffers;
mod context;
mod contract;
mod error;
mod event;
pub mod json;
mod memory;
mod message;
mod model;
mod output;
mod policy;
pub mod schema;
pub mod text;
mod tool;
mod values;

pub use agent::{Agent, Origin, ToolSet};
pub use buffers::Buffers;
pub use context::ToolContext;
pub use context::{Caller, FileChange, Place};
pub use contract::{Contract, Gate, Tag};
pub use contract::{Parameter, ParameterKind, TypeInfo};
pub use error::{Error, ErrorKind, Problem, Result, Severity};
pub use error::{Loaded, nearest};
pub use event::EventSink;
pub use event::{Event, EventKind, RunResult, Status};
pub use memory::Memory;
pub use message::{Image, Message, Reply, ToolCall, ToolResult, Usage};
pub use model::{Delta, Model, ModelError, Request};
pub use output::Output;
pub use policy::{Answer, Approval, ApprovalRequest, Field, Mode, Question};
pub use policy::{Confinement, Decision, Dispatch, Grant, Policy, ToolRequest};
pub use tool::Tool;
pub use values::{Stores, ValueMap, Values};

/// A JSON object, as the arguments of a call are.
pub type Arguments = serde_json::Map<String, serde_json::Value>;
