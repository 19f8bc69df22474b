//! Records, compares, restores, copies and merges a project's files.
//!
//! Git is only asked which files it tracks, so the user's index, refs and stash are out of reach, and so are a repository's
//! hooks and filters. Nothing here overwrites a version that it did not expect to find.

mod change;
mod copy;
mod diff;
mod exclusive;
mod git;
mod index;
mod merge;
mod patch;
mod restore;
mod scan;
mod store;
mod tracker;
mod unified;

pub use change::{Change, since};
pub use copy::WorkingCopy;
pub use diff::diff;
pub use exclusive::Exclusive;
pub use git::{Head, has_uncommitted};
pub use merge::{Merge, merge_lines};
pub use patch::patch;
pub use restore::Restored;
pub use store::Store;
pub use tracker::Tracker;
pub use unified::unified;
