//! What a request reports before it ends.

use rhagent_core::Usage;

pub use rhagent_core::{Progress, Report};

/// Reports `usage`, unless it is nothing.
pub fn report_spent(report: Report, usage: Usage) {
    if usage.total() > 0 {
        report(Progress::Spent(usage));
    }
}
