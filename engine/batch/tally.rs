//! The counts of a batch's results.

use crate::types::{Status, Usage};

/// How a batch stands. The counts include results from earlier runs, and the usage does not.
#[derive(Debug, Default, Clone, serde::Serialize)]
pub struct Tally {
    pub total: u64,
    pub ok: u64,
    pub failed: u64,
    pub limit: u64,
    pub blocked: u64,
    /// Results that were there before this run.
    pub earlier: u64,
    pub usage: Usage,
}

impl Tally {
    pub fn count(&mut self, status: Status) {
        *match status {
            Status::Ok => &mut self.ok,
            Status::Limit => &mut self.limit,
            Status::Blocked => &mut self.blocked,
            Status::Failed | Status::Interrupted => &mut self.failed,
        } += 1;
    }

    pub fn done(&self) -> u64 {
        self.ok + self.failed + self.limit + self.blocked
    }
}
