//! What the host adds to the core's Rhai: more native functions, checks before a script runs, and the reference.

pub mod audit;
mod docs;
mod extension_files;
pub(crate) mod hints;
mod idle;
pub mod lint;
mod names;
pub mod natives;
mod provider;
pub(crate) mod shadowing;
mod started;
mod testing;

pub use docs::{Docs, reference_json};
pub use extension_files::{all_ids, condition_of, find_files};
pub use natives::http::ScriptedHttp;
pub use provider::providers_of;
pub use started::{list_started, stop_started};
pub use testing::{TESTING, assertions, test_names};
