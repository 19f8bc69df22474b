//! The core of rhagent.

pub mod shipped;
mod types;

pub use types::*;
