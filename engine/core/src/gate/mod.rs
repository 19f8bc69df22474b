//! The one way from a call to its result. Every call passes through here, so tools know nothing about approval.
//!
//! ```text
//! look up -> on_call -> deny rules -> decide -> approve -> run -> on_result -> cap
//! ```
//!
//! `verdict` has the first four, `approval` the fifth, and `running` the rest.

pub mod approval;
pub mod calls;
pub mod direct;
pub mod grants;
pub mod live;
pub mod order;
pub mod running;
pub mod verdict;

#[cfg(test)]
mod tests;
