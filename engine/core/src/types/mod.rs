//! The words that every other module speaks: messages, events, errors, contracts and the traits at the seams.

mod agent;
mod background;
mod change;
mod config;
mod context;
mod contract;
mod effects;
mod entry;
mod error;
mod event;
mod function;
pub mod json;
mod limits;
mod memory;
mod message;
mod model;
mod output;
mod policy;
mod registry;
pub mod schema;
mod secrets;
pub mod seen;
mod served;
pub mod text;
mod tool;
mod values;

pub use agent::{Agent, Origin, ToolSet};
#[doc(hidden)]
pub use background::{Background, Wake};
pub use change::{Cause, Change, Rewound, Version};
pub use config::{CoreConfig, DEFAULT_MODE, project_key};
pub use context::{Caller, Place, ToolContext};
pub use contract::{Contract, Gate, Parameter, ParameterKind, Tag, TypeInfo};
pub use effects::{Confinable, Effects, Part, Target};
pub use entry::Entry;
pub use error::{Error, ErrorKind, Loaded, Problem, Result, Severity, StopReason, nearest};
pub use event::{Event, EventKind, EventSink, RunResult, Status};
pub use function::{FunctionTool, bind, builtin};
pub use limits::Limits;
pub use memory::Memory;
pub use message::{Image, Message, Reply, ToolCall, ToolResult, Usage};
pub use model::{Delta, Model, ModelError, Request};
pub use output::Output;
pub use policy::{
    Answer, Approval, ApprovalRequest, Confinement, Decision, Dispatch, Field, GitAccess, Grant, Question, ToolRequest,
};
pub use registry::{Listed, Named, Registry};
pub use secrets::Secrets;
pub use served::{Health, Models, Progress, Report, ServedModel};
pub use tool::Tool;
pub use values::{Stores, ValueMap, Values};

/// A JSON object, as the arguments of a call are.
pub type Arguments = serde_json::Map<String, serde_json::Value>;
