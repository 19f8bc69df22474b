//! What a run works with: all that is loaded, its options and controls, and the agent at work.

pub mod closing;
pub mod controls;
pub mod edited;
pub mod hooks;
pub mod inbox;
pub mod loaded;
pub mod options;
pub mod schema;
pub mod traits;
pub mod worker;
