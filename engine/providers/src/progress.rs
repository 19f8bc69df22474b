//! What a request reports before it ends.

use std::time::Duration;

use rhagent_core::{Delta, Usage};

/// News from a request that is under way.
pub enum Progress {
    Delta(Delta),
    Retry {
        attempt: u32,
        wait: Duration,
        reason: String,
    },
    /// What a request cost whose reply is not the one returned: a failed try, or a probe of the provider.
    Spent(Usage),
}

/// Where the news goes.
pub type Report<'a> = &'a (dyn Fn(Progress) + Send + Sync);

/// Reports `usage`, unless it is nothing.
pub fn report_spent(report: Report, usage: Usage) {
    if usage.total() > 0 {
        report(Progress::Spent(usage));
    }
}
