//! Records, compares, restores, copies and merges a project's files.
//!
//! Git only ever reads the user's repository, so its index, refs and stash stay as they are, and none of its hooks runs.
//! Nothing here overwrites a version that it did not expect to find.

mod aside;
mod change;
mod copy;
mod diff;
mod exclusive;
mod git;
mod index;
mod keys;
mod leftovers;
mod merge;
mod notes;
mod patch;
mod revert;
mod rules;
mod scan;
mod store;
mod sweep;
mod tracker;
mod unified;
mod watch;
mod witness;
mod write;

pub use change::{Change, names, since};
pub use copy::WorkingCopy;
pub use diff::diff;
pub use exclusive::Exclusive;
pub use git::{Head, has_uncommitted};
pub use leftovers::Leftovers;
pub use merge::{Merge, merge_lines};
pub use patch::patch;
pub use scan::leave_out;
pub use store::Store;
pub use sweep::remove_stored;
pub use tracker::{Recorder, Tracker};
pub use unified::unified;
