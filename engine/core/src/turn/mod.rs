//! The loop: ask the model, run its calls, repeat.

pub mod caller;
pub mod compact;
pub mod dispatch;
pub mod request;
pub mod respond;
pub mod steps;
