//! The engine: the wiring of every other module, and the public API.

mod builder;
mod engine;
mod listings;
mod load;
mod notes;
mod problems;

pub use builder::Builder;
pub use engine::Engine;
