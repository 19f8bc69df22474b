//! The Rhai host: it loads scripts, hands them tools, agents and skills as values, and calls their hooks.
//!
//! What a script can reach depends only on why it was started; see [`Privileges`].

pub(crate) mod audit;
mod comment;
mod docs;
mod dropped;
mod fault;
mod hints;
mod hooks;
mod invocation;
mod library;
mod memory;
mod natives;
mod overrides;
mod rhai_tools;
mod run_script;
mod testing;

pub(crate) use docs::{Docs, reference_page};
pub(crate) use hooks::ScriptPolicy;
pub(crate) use invocation::{EventLoop, Host, Invocation, Printer, Privileges, Stream};
pub(crate) use library::{Library, shipped_names, shipped_text};
pub(crate) use natives::{Fallible, Registrar, from_json, to_json};
pub(crate) use overrides::row_function;
pub(crate) use rhai_tools::load as load_rhai_tools;
pub(crate) use run_script::tool as run_script_tool;
pub(crate) use testing::{assertions, test_names};
