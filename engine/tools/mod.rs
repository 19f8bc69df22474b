//! The tools that do the work: files, search, shell, web, skills, MCP servers and Python.
//!
//! None of them knows about approval. What they enforce is where they may read and write.

mod built_in;
mod edit;
mod entry;
mod environment;
mod function;
pub(crate) mod mcp;
mod processes;
pub(crate) mod python;
mod read;
mod results;
mod search;
mod shell;
mod skills;
mod toolbox;
mod web;

pub(crate) use entry::Entry;
pub(crate) use environment::Environment;
pub use function::FunctionTool;
pub(crate) use function::{bind, builtin};
pub(crate) use processes::Processes;
pub(crate) use search::files_matching;
pub(crate) use toolbox::Toolbox;
