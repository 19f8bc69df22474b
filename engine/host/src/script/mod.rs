//! What the host adds to the core's Rhai: more native functions, checks before a script runs, and the reference.

pub mod audit;
mod docs;
mod idle;
pub mod lint;
mod names;
pub mod natives;
mod provider;
mod started;
mod testing;

pub use docs::{Docs, reference_json};
pub use natives::http::ScriptedHttp;
pub use provider::providers_of;
pub use started::{list_started, stop_started};
pub use testing::{TESTING, assertions, test_names};
