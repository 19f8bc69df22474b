//! The counts of a batch's results.

use rhagent_core::{Status, Usage};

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
    /// The dollars spent in this run, and on all the results. Each is null if a price is unknown.
    pub cost: Option<f64>,
    pub total_cost: Option<f64>,
}

impl Tally {
    pub fn new(total: u64) -> Self {
        Self { total, cost: Some(0.0), total_cost: Some(0.0), ..Self::default() }
    }

    pub fn spend(&mut self, usage: Usage, cost: Option<f64>) {
        self.usage += usage;
        self.cost = self.cost.zip(cost).map(|(sum, cost)| sum + cost);
    }

    pub fn add_to_total(&mut self, cost: Option<f64>) {
        self.total_cost = self.total_cost.zip(cost).map(|(sum, cost)| sum + cost);
    }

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
