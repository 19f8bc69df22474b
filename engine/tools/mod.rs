//! The tools that do the work: files, search, shell, web, skills, MCP servers and Python.
//!
//! None of them knows about approval. What they enforce is where they may read and write.

mod arguments;
mod buffers;
mod built_in;
mod confine;
mod edit;
mod entry;
mod environment;
mod excerpt;
mod function;
mod guarded;
mod list;
pub(crate) mod mcp;
mod paths;
mod processes;
pub(crate) mod python;
mod read;
mod refusal;
mod results;
mod search;
mod seen;
mod shell;
mod skills;
mod storage;
mod suggest;
pub(crate) mod terminal;
mod toolbox;
mod walk;
mod web;

pub(crate) use built_in::READ_ONLY;
pub(crate) use confine::sandbox_problem;
pub(crate) use entry::Entry;
pub(crate) use environment::Environment;
pub use function::FunctionTool;
pub(crate) use function::{bind, builtin};
pub(crate) use guarded::{aliases_of, is_protected};
pub(crate) use processes::Processes;
pub(crate) use seen::{Seen, SeenFiles};
pub(crate) use toolbox::{ExtensionTool, Toolbox};
pub(crate) use walk::files_matching;
