//! Tells a fault of one request from a fault of the provider, and waits for a provider that is down.
//!
//! Only batches ask. Without it, an hour's outage would fail every row that is left, each in a few seconds.

use std::sync::Arc;
use std::time::Duration;

use rhagent_core::{Contract, Health, Limits, Message, ModelError, Reply, Request};
use tokio::time::Instant;

use crate::failure::{Failure, has_status};
use crate::progress::{Progress, Report};
use crate::resolved::ResolvedModel;
use crate::retry::{LONGEST_WAIT, backoff, retry};

/// Goes on after `respond_with_retries` has failed with `first`, for as long as the provider is down.
///
/// It fails as `Unusable` exactly when the fault is the provider's and lasts.
pub async fn wait_out_outage(
    resolved: &ResolvedModel,
    request: Request<'_>,
    first: ModelError,
    limits: &Limits,
    is_known_good: bool,
    report: Report<'_>,
) -> Result<Reply, ModelError> {
    /// A request that brings the server down would otherwise be sent for ever.
    const MAX_OUTAGES: u32 = 5;
    let (mut outages, mut was_serving) = (0, false);
    let longest_wait = Duration::from_secs(limits.outage_seconds).max(LONGEST_WAIT);
    let mut outcome = match first {
        // A single run gives up on so long a wait. A batch has the time.
        ModelError::Transient(reason, Some(wait)) | ModelError::RateLimited(reason, Some(wait))
            if wait > LONGEST_WAIT && wait <= longest_wait =>
        {
            report(Progress::Retry { attempt: 1, wait, reason });
            tokio::time::sleep(wait).await;
            retry(resolved, request, limits, longest_wait, report).await
        }
        first => Err(first),
    };
    loop {
        let error = match outcome {
            Err(error @ (ModelError::Transient(..) | ModelError::RateLimited(..))) => error,
            // Providers forbid a single prompt in the same way as a whole account.
            Err(ModelError::Unusable(reason)) if has_status(&reason, 403) => ModelError::Rejected(reason),
            settled => return settled,
        };
        match (check_health(resolved, request.tools, limits, is_known_good, report).await, error) {
            (Health::Down(reason), _) => return Err(ModelError::Unusable(reason)),
            (Health::Recovered, _) if outages < MAX_OUTAGES => outages += 1,
            (_, error @ ModelError::Rejected(_)) => return Err(error),
            // An outage may have ended just before the probe.
            (Health::Serving, _) if !was_serving => was_serving = true,
            (_, error) => return Err(error),
        }
        outcome = retry(resolved, request, limits, longest_wait, report).await;
    }
}

/// The probe offers `tools`, since a model may refuse those and nothing else.
pub async fn check_health(
    resolved: &ResolvedModel,
    tools: &[Arc<Contract>],
    limits: &Limits,
    is_known_good: bool,
    report: Report<'_>,
) -> Health {
    let asked = Instant::now();
    let mut state = resolved.watch.lock().await;
    if let Some((_, health)) = state.latest.as_ref().filter(|(found, _)| *found > asked) {
        return health.clone();
    }
    let messages = [Message::user("Reply with OK.")];
    let probe = Request { tools, may_call_tools: true, ..Request::new("Be brief.", &messages) };
    let only_costs = |progress| {
        if matches!(progress, Progress::Spent(_)) {
            report(progress);
        }
    };
    let mut attempt = 0;
    let health = loop {
        let (reason, told) = match resolved.ask(probe, &only_costs).await {
            Err(Failure::Error(ModelError::Transient(reason, told) | ModelError::RateLimited(reason, told))) => {
                (reason, told)
            }
            Err(Failure::Error(ModelError::Unusable(reason))) => break Health::Down(reason),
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
        if (successes == 0 && !is_known_good)
            || began.elapsed().saturating_add(wait) > Duration::from_secs(limits.outage_seconds)
        {
            break Health::Down(reason);
        }
        attempt += 1;
        report(Progress::Retry { attempt, wait, reason: format!("{reason}; the batch waits for the provider") });
        tokio::time::sleep(wait).await;
    };
    state.latest = Some((Instant::now(), health.clone()));
    health
}
