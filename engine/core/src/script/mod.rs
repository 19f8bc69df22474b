//! The Rhai host: it loads scripts, hands them tools and agents as values, and calls their hooks.
//!
//! What a script can reach depends only on why it was started; see [`Privileges`].

pub mod analysis;
mod ask;
pub mod comment;
mod dropped;
pub mod extension;
mod fault;
mod hook_table;
mod hooks;
mod interpreter;
mod invocation;
mod library;
mod memory;
pub mod natives;
pub mod overrides;
mod package;
pub mod rhai_tools;
pub mod sources;
mod value;

pub use hooks::Extensions;
pub use interpreter::{TOO_MUCH_MEMORY, rhai_functions};
pub use invocation::{EventLoop, Host, Invocation, Privileges, STACK};
pub use library::{Library, Printer, Stream};
pub use package::{Level, Package, Registrar, names_in};
pub use value::{Fallible, from_json, seconds, to_arguments, to_json};
