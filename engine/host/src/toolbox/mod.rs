//! Every tool that an engine has, and the set that one agent gets.

mod built_in;
mod gather;
mod skills;

pub use built_in::READ_ONLY;
pub use gather::{ExtensionTool, Toolbox};
