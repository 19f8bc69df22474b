//! Tells a fault of one request from a fault of the provider, and waits for a provider that is down.
//!
//! Only batches ask. Without it, an hour's outage would fail every row that is left, each in a few seconds.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::Instant;

use super::ResolvedModel;
use super::retry::{Progress, backoff};
use crate::config::Limits;
use crate::types::{Contract, Message, ModelError, Request};

#[derive(Clone)]
pub enum Health {
    /// The provider answers others, so the fault was the request's own.
    Serving,
    /// It was down, and is back.
    Recovered,
    Down(String),
}

/// One run probes, and the others that have failed meanwhile take its health.
#[derive(Default)]
pub struct Watch(Mutex<State>);

#[derive(Default)]
struct State {
    latest: Option<(Instant, Health)>,
    /// When the outage began, and the model's count of successes then. Another success ends it.
    outage: Option<(Instant, u64)>,
}

/// The probe offers `tools`, since a model may refuse those and nothing else.
pub async fn check_health(
    resolved: &ResolvedModel,
    tools: &[Arc<Contract>],
    limits: &Limits,
    report: &(dyn Fn(Progress) + Send + Sync),
) -> Health {
    let asked = Instant::now();
    let mut state = resolved.watch.0.lock().await;
    if let Some((_, health)) = state.latest.as_ref().filter(|(found, _)| *found > asked) {
        return health.clone();
    }
    let messages = [Message::user("Reply with OK.")];
    let probe = Request { tools, may_call_tools: true, ..Request::new("Be brief.", &messages) };
    let mut attempt = 0;
    let health = loop {
        let (reason, told) = match resolved.model.respond(probe, &drop).await {
            Err(ModelError::Transient(reason, told) | ModelError::RateLimited(reason, told)) => (reason, told),
            Err(ModelError::Unusable(reason)) => break Health::Down(reason),
            answered => {
                answered.into_iter().for_each(|reply| report(Progress::Spent(reply.usage)));
                state.outage = None;
                break if attempt == 0 { Health::Serving } else { Health::Recovered };
            }
        };
        let successes = resolved.throttle.successes();
        let ongoing = state.outage.filter(|(_, then)| *then == successes);
        let (began, _) = *state.outage.insert(ongoing.unwrap_or((asked, successes)));
        let wait = told.unwrap_or_default().max(backoff(limits, attempt));
        // A provider that has never answered is more likely misconfigured than down.
        if successes == 0 || began.elapsed().saturating_add(wait) > Duration::from_secs(limits.outage_seconds) {
            break Health::Down(reason);
        }
        attempt += 1;
        report(Progress::Retry { attempt, wait, reason: format!("{reason}; the batch waits for the provider") });
        tokio::time::sleep(wait).await;
    };
    state.latest = Some((Instant::now(), health.clone()));
    health
}
