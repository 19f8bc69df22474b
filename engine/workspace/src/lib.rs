//! Records, compares, restores, copies and merges a project's files.
//!
//! Git only ever reads the user's repository, so its index, refs and stash stay as they are, and none of its hooks runs.
//! Nothing here overwrites a version that it did not expect to find.

mod change;
mod copy;
mod diff;
mod exclusive;
mod git;
mod index;
mod keys;
mod merge;
mod patch;
mod restore;
mod rules;
mod scan;
mod store;
mod tracker;
mod unified;
mod watch;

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
