//! The Rhai host: it loads scripts, hands them tools, agents and skills as values, and calls their hooks.
//!
//! What a script can reach depends only on why it was started; see [`Privileges`].

mod analysis;
pub(crate) mod audit;
mod comment;
mod docs;
mod dropped;
pub(crate) mod extension;
mod fault;
mod hints;
mod hook_table;
mod hooks;
mod interpreter;
mod invocation;
mod library;
pub(crate) mod lint;
mod memory;
mod names;
pub(crate) mod natives;
mod overrides;
mod package;
mod policy;
mod rhai_tools;
mod run_script;
mod sources;
mod testing;
mod value;

pub(crate) use docs::{Docs, definition_files, reference_json, reference_page};
pub(crate) use hooks::Extensions;
pub(crate) use interpreter::TOO_MUCH_MEMORY;
pub(crate) use invocation::{EventLoop, Host, Invocation, Privileges, STACK};
pub(crate) use library::{Library, Printer, Stream};
pub(crate) use natives::conversation_of;
pub(crate) use overrides::row_function;
pub(crate) use package::{Package, Registrar};
pub(crate) use policy::ScriptPolicy;
pub(crate) use rhai_tools::load as load_rhai_tools;
pub(crate) use run_script::tool as run_script_tool;
pub(crate) use sources::{shipped_names, shipped_text};
pub(crate) use testing::{TESTING, assertions, test_names};
pub(crate) use value::{Fallible, from_json, to_json};
