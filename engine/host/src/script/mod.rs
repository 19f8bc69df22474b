//! What the host adds to the core's Rhai: more native functions, checks before a script runs, and the reference.

pub mod audit;
mod docs;
pub mod lint;
mod names;
pub mod natives;
mod testing;

pub use docs::{Docs, reference_json};
pub use testing::{TESTING, assertions, test_names};
