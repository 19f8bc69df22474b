//! Counts what runs spend, and says when they must stop.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use crate::types::{Error, Result, ServedModel, StopReason, Usage};

/// Tokens and dollars spent.
#[derive(Debug, Clone, Copy, Default)]
pub struct Spending {
    pub usage: Usage,
    dollars: f64,
    has_unknown_price: bool,
}

impl Spending {
    pub fn add(&mut self, usage: Usage, cost: Option<f64>) {
        self.usage += usage;
        self.dollars += cost.unwrap_or(0.0);
        self.has_unknown_price |= cost.is_none();
    }

    pub fn cost(&self) -> Option<f64> {
        (!self.has_unknown_price).then_some(self.dollars)
    }
}

/// Tokens and dollars that several runs may spend between them. Clones share one count.
///
/// No request is sent once it is spent. Those already under way finish, so the total can pass the limit.
///
/// ```
/// let budget = rhagent::Budget::new(None, Some(2.50));
/// let options = rhagent::RunOptions::new().budget(budget.clone());
/// assert!(!budget.is_spent());
/// ```
#[derive(Debug, Clone, Default)]
pub struct Budget(Arc<Count>);

#[derive(Debug, Default)]
struct Count {
    tokens: Option<u64>,
    dollars: Option<f64>,
    spent: Mutex<Spending>,
    has_stopped_work: AtomicBool,
}

impl Budget {
    /// With neither limit, it only counts.
    pub fn new(tokens: Option<u64>, dollars: Option<f64>) -> Self {
        Self(Arc::new(Count { tokens, dollars, ..Count::default() }))
    }

    /// The tokens spent so far.
    pub fn usage(&self) -> Usage {
        self.0.spent.lock().usage
    }

    /// The dollars spent so far, or `None` if the price of any request is unknown.
    pub fn cost(&self) -> Option<f64> {
        self.0.spent.lock().cost()
    }

    /// Whether a limit has been reached.
    pub fn is_spent(&self) -> bool {
        self.reached_limit().is_some()
    }

    /// Whether a request or a run has been refused because it was spent.
    pub fn has_stopped_work(&self) -> bool {
        self.0.has_stopped_work.load(Relaxed)
    }

    fn reached_limit(&self) -> Option<Error> {
        let spent = *self.0.spent.lock();
        if self.0.tokens.is_some_and(|most| spent.usage.total() >= most) {
            return Some(Error::limit(StopReason::MaxTokens, "the token budget is spent"));
        }
        let most = self.0.dollars.filter(|most| spent.dollars >= *most)?;
        Some(Error::limit(StopReason::MaxCost, format!("the budget of ${most} is spent")))
    }

    pub fn spend(&self, usage: Usage, cost: Option<f64>) {
        self.0.spent.lock().add(usage, cost);
    }

    /// Fails once it is spent.
    pub fn enforce(&self) -> Result<()> {
        let Some(limit) = self.reached_limit() else { return Ok(()) };
        self.0.has_stopped_work.store(true, Relaxed);
        Err(limit)
    }

    /// Fails if it limits dollars, and could not count this model's.
    pub fn check_price(&self, model: &dyn ServedModel) -> Result<()> {
        if self.0.dollars.is_none() || model.cost(Usage::default()).is_some() {
            return Ok(());
        }
        let name = model.name();
        Err(Error::config(format!("the price of {name} is unknown, so a limit on cost cannot be kept")).help(format!(
            "set input_price and output_price under [models.\"{name}\"] in config.toml, or limit tokens"
        )))
    }
}
