//! The tools that do the work: files, search, shell, web and Python.
//!
//! None of them knows about approval. What they enforce is where they may read and write.

mod arguments;
pub mod bash;
mod buffers;
mod confine;
mod credentials;
pub mod edit;
mod environment;
mod excerpt;
mod git_settings;
mod guarded;
pub mod list;
mod paths;
pub mod pdf;
mod processes;
pub mod python;
pub mod read;
mod refusal;
mod results;
pub mod rules;
pub mod search;
pub mod shell;
mod storage;
mod suggest;
pub mod terminal;
mod walk;
pub mod web;

pub use arguments::normalize;
pub use confine::{Confined, sandbox_problem};
pub use environment::{Buffers, CommandVariables, Environment};
pub use guarded::{aliases_of, is_protected};
pub use processes::Processes;
pub use walk::files_matching;
