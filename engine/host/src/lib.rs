//! The engine: it loads settings, scripts, agents and tools, and wires the other crates together.

pub mod agent;
pub mod api;
pub mod batch;
pub mod catalog;
pub mod script;
pub mod table;
pub mod toolbox;

pub use agent::{Budget, Conversation, Executed, Journal, Rewind, Rewound, Run, RunOptions, Undone, Workspace};
pub use api::{Builder, Engine};
