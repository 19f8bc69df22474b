//! Every tool that an engine has, and the set that one agent gets.

pub mod agents;
mod built_in;
mod gather;
pub mod run_script;
mod served;
mod skills;

pub use gather::Toolbox;
