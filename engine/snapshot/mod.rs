//! Records, compares, restores, copies and merges a project's files.
//!
//! Git is never run in the project, so the user's index, refs and stash are out of its reach, and so are a repository's hooks and
//! filters. Nothing here overwrites a version that it did not expect to find.

mod change;
mod copy;
mod index;
mod merge;
mod patch;
mod restore;
mod scan;
mod store;
mod tracker;
mod unified;

pub use change::{Change, diff};
pub use copy::WorkingCopy;
pub use merge::Merge;
pub use patch::patch;
pub use restore::{Restored, revert};
pub use store::Store;
pub use tracker::Tracker;
pub use unified::unified;
