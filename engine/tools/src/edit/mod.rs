//! `write_file`, `edit_file` and `apply_patch`. Bytes that a call does not name stay as they were.
//!
//! Each call is worked out in memory first, so it makes all of its changes or none.

mod changes;
mod closest;
mod hunks;
mod near;

mod patch;
mod replace;
mod text;
mod tool;
mod write;

pub use patch::Patch;
pub use replace::Edit;
pub use tool::FileTool;
pub use write::Write;
