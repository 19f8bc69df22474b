//! A model as the loop sees it: with a name, a window and a price, and with retries behind it.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use super::{Delta, Limits, ModelError, Reply, Request, Result, Usage};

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

/// What a probe of a provider finds.
#[derive(Clone)]
pub enum Health {
    /// The provider answers others, so the fault was the request's own.
    Serving,
    /// It was down, and is back.
    Recovered,
    Down(String),
}

/// Turns names into models.
pub trait Models: Send + Sync {
    /// The model called `name`, or the default one.
    fn served(&self, name: Option<&str>) -> Result<Arc<dyn ServedModel>>;

    /// Whether `name` is a model's, whether or not that has a key.
    fn is_known(&self, name: &str) -> bool;
}

#[async_trait]
pub trait ServedModel: Send + Sync {
    fn name(&self) -> &str;

    /// The most tokens that it takes.
    fn window(&self) -> u64;

    /// How many tokens a conversation should stay within.
    fn usable_window(&self) -> u64 {
        self.window()
    }

    /// What one request cost in dollars, or `None` if the price is unknown.
    fn cost(&self, _: Usage) -> Option<f64> {
        None
    }

    /// A whole reply, after any retries.
    async fn reply(&self, request: Request<'_>, limits: &Limits, report: Report<'_>) -> Result<Reply, ModelError>;

    /// Goes on after [`reply`](Self::reply) has failed with `first`, for as long as the provider is down.
    async fn wait_out_outage(
        &self,
        _: Request<'_>,
        first: ModelError,
        _: &Limits,
        _is_known_good: bool,
        _: Report<'_>,
    ) -> Result<Reply, ModelError> {
        Err(first)
    }

    async fn health(&self, _: &Limits, _is_known_good: bool, _: Report<'_>) -> Health {
        Health::Serving
    }
}
