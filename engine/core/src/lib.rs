//! The core of rhagent: conversations, the loop, the gate and the Rhai host.
//!
//! It knows no HTTP, terminal, sandbox or tool's name. A program with a model and tools of its own needs only this
//! crate and its [`Engine`]. The `rhagent` crate adds providers, tools, settings and the shipped extensions.

mod conversation;
#[doc(hidden)]
pub mod disk;
mod engine;
mod gate;
mod records;
mod runtime;
#[doc(hidden)]
pub mod script;
#[doc(hidden)]
pub mod shipped;
mod turn;
mod types;

pub use async_trait::async_trait;
pub use conversation::handle::{Conversation, Source};
pub use conversation::rewind::{Rewind, Undone};
pub use conversation::run::Run;
pub use engine::{Builder, Engine};
pub use gate::direct::DirectCall;
pub use gate::grants::{Grants, Lasting};
pub use records::budget::Budget;
pub use records::journal::{Done, Entry as JournalEntry, Journal};
pub use records::transcript::{Record, list_saved};
pub use runtime::closing::Closings;
pub use runtime::controls::{Approver, Choices, Controls};
pub use runtime::hooks::HookContext;
pub use runtime::loaded::{Hooks, Project, Runtime};
pub use runtime::options::{MAIN, RunOptions};
pub use runtime::traits::{Restriction, Toolbox, Tracker, Watch, Workplace};
pub use types::*;
