//! The Rhai host: it loads scripts, hands them tools, agents and skills as values, and calls their hooks.
//!
//! What a script can reach depends only on why it was started; see [`Privileges`].

mod analysis;
pub mod audit;
mod comment;
mod docs;
mod dropped;
pub mod extension;
mod fault;
mod hints;
mod hook_table;
mod hooks;
mod interpreter;
mod invocation;
mod library;
pub mod lint;
mod memory;
mod names;
pub mod natives;
mod overrides;
mod package;
mod policy;
mod rhai_tools;
mod run_script;
mod sources;
mod testing;
mod value;

pub use comment::contract_of;
pub use docs::{Docs, reference_json};
pub use hooks::Extensions;
pub use interpreter::TOO_MUCH_MEMORY;
pub use invocation::{EventLoop, Host, Invocation, Privileges, STACK};
pub use library::{Library, Printer, Stream};
pub use natives::conversation_of;
pub use overrides::{Function, functions_of, row_function};
pub use package::{Package, Registrar};
pub use policy::ScriptPolicy;
pub use rhai_tools::load as load_rhai_tools;
pub use run_script::tool as run_script_tool;
pub use sources::Sources;
pub use testing::{TESTING, assertions, test_names};
pub use value::{Fallible, from_json, to_json};
