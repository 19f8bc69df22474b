mod config;
mod model;
mod types;
pub use types::*;
