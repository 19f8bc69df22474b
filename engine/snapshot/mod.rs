//! Records, compares and restores a project's files.
//!
//! It never runs git, so the user's index, refs and stash are out of its reach, and so are a repository's hooks and
//! filters. Nothing here overwrites a version that it did not expect to find.

mod change;
mod index;
mod restore;
mod scan;
mod store;
mod tracker;
mod unified;

pub use change::{Change, diff};
pub use restore::{Restored, revert};
pub use store::Store;
pub use tracker::Tracker;
pub use unified::unified;
