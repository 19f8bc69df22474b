//! The engine: it loads settings, scripts, agents and tools, and wires the other crates together.

pub mod api;
pub mod batch;
pub mod catalog;
mod executed;
mod hosted;
pub mod journal;
mod keys;
#[doc(hidden)]
pub mod options;
mod parts;
mod project;
pub mod script;
pub mod table;
pub mod toolbox;

pub use api::{Builder, Engine};
pub use executed::Executed;
pub use hosted::{Hosted, HostedLibrary};
pub use parts::Parts;
pub use project::Workspace;
