//! The tools that do the work: files, search, shell, web, skills, MCP servers and Python.
//!
//! None of them knows about approval. What they enforce is where they may read and write.

mod capture;
mod edit;
mod function;
pub(crate) mod mcp;
mod processes;
pub(crate) mod python;
mod read;
mod search;
mod shell;
mod skills;
mod toolbox;
mod web;
mod workspace;

pub use function::FunctionTool;
pub(crate) use function::{bind, builtin};
pub(crate) use processes::Processes;
pub(crate) use search::files_matching;
pub(crate) use shell::run_program;
pub(crate) use toolbox::{Entry, Toolbox};
pub(crate) use workspace::Workspace;
