//! Tries a request again when that may help, and slows every run of a model down when its provider asks.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::ResolvedModel;
use super::failure::has_status;
use super::outage::{Health, check_health};
use crate::config::Limits;
use crate::types::{Delta, ModelError, Reply, Request, Usage};

const LONGEST_BACKOFF: Duration = Duration::from_secs(30);
/// A provider that asks for a longer wait than this is reported instead of obeyed.
const LONGEST_WAIT: Duration = Duration::from_secs(15 * 60);

/// News from a request that is under way.
pub enum Progress {
    Delta(Delta),
    Retry {
        attempt: u32,
        wait: Duration,
        reason: String,
    },
    /// What a probe of the provider cost.
    Spent(Usage),
}

/// Goes on after [`respond_with_retries`] has failed with `first`, for as long as the provider is down.
///
/// It fails as `Unusable` exactly when the fault is the provider's and lasts.
pub async fn wait_out_outage(
    resolved: &ResolvedModel,
    request: Request<'_>,
    first: ModelError,
    limits: &Limits,
    report: &(dyn Fn(Progress) + Send + Sync),
) -> Result<Reply, ModelError> {
    /// A request that brings the server down would otherwise be sent for ever.
    const MOST_OUTAGES: u32 = 5;
    let (mut outages, mut was_serving) = (0, false);
    let longest_wait = Duration::from_secs(limits.outage_seconds).max(LONGEST_WAIT);
    let mut outcome = Err(first);
    loop {
        let error = match outcome {
            Err(error @ (ModelError::Transient(..) | ModelError::RateLimited(..))) => error,
            // Providers forbid a single prompt in the same way as a whole account.
            Err(ModelError::Unusable(reason)) if has_status(&reason, 403) => ModelError::Rejected(reason),
            settled => return settled,
        };
        match (check_health(resolved, request.tools, limits, report).await, error) {
            (Health::Down(reason), _) => return Err(ModelError::Unusable(reason)),
            (Health::Recovered, _) if outages < MOST_OUTAGES => outages += 1,
            (_, error @ ModelError::Rejected(_)) => return Err(error),
            // An outage may have ended just before the probe.
            (Health::Serving, _) if !was_serving => was_serving = true,
            (_, error) => return Err(error),
        }
        outcome = retry(resolved, request, limits, longest_wait, report).await;
    }
}

pub(super) fn backoff(limits: &Limits, failures: u32) -> Duration {
    let doubled = Duration::from_millis(limits.retry_base_ms.into()) * 2u32.pow(failures.min(16));
    doubled.min(LONGEST_BACKOFF).mul_f64(0.75 + fastrand::f64() / 2.0)
}

pub async fn respond_with_retries(
    resolved: &ResolvedModel,
    request: Request<'_>,
    limits: &Limits,
    report: &(dyn Fn(Progress) + Send + Sync),
) -> Result<Reply, ModelError> {
    retry(resolved, request, limits, LONGEST_WAIT, report).await
}

async fn retry(
    resolved: &ResolvedModel,
    request: Request<'_>,
    limits: &Limits,
    longest_wait: Duration,
    report: &(dyn Fn(Progress) + Send + Sync),
) -> Result<Reply, ModelError> {
    let (mut attempt, mut strikes, mut successes_seen) = (0, 0, None);
    loop {
        let streamed_text = AtomicBool::new(false);
        let on_delta = |delta: Delta| {
            streamed_text.fetch_or(matches!(delta, Delta::Text(_)), Relaxed);
            report(Progress::Delta(delta));
        };
        let slot = resolved.throttle.enter().await;
        let error = match resolved.model.respond(request, &on_delta).await {
            Ok(reply) => {
                slot.succeeded();
                if !streamed_text.load(Relaxed) && !reply.text.is_empty() {
                    on_delta(Delta::Text(reply.text.clone()));
                }
                return Ok(reply);
            }
            Err(error) => error,
        };
        let (ModelError::Transient(reason, told) | ModelError::RateLimited(reason, told)) = &error else {
            return Err(error);
        };
        let is_rate_limit = matches!(error, ModelError::RateLimited(..));
        // While other runs get through, a 429 is a queue and not a failure.
        let successes = resolved.throttle.successes();
        if is_rate_limit && successes_seen.replace(successes).is_some_and(|seen| seen != successes) {
            strikes = 0;
        }
        let wait = told.unwrap_or_else(|| backoff(limits, strikes));
        if strikes >= limits.retries || wait > longest_wait {
            return Err(error);
        }
        if is_rate_limit {
            slot.was_refused(wait);
        }
        drop(slot);
        (attempt, strikes) = (attempt + 1, strikes + 1);
        report(Progress::Retry { attempt, wait, reason: reason.clone() });
        tokio::time::sleep(wait).await;
    }
}

/// Limits how many requests are in flight. There is no limit until a 429 halves it; each success then raises it.
#[derive(Default)]
pub struct Throttle {
    state: Mutex<State>,
    /// Keeps waiters in order, so that only the first need be woken.
    queue: tokio::sync::Mutex<()>,
    room: Notify,
}

#[derive(Default)]
struct State {
    limit: Option<f64>,
    active: u32,
    paused_until: Option<Instant>,
    /// How often the limit has been cut. Refusals of requests sent before a cut do not cut it again.
    cuts: u64,
    successes: u64,
}

struct Slot<'a> {
    throttle: &'a Throttle,
    cuts: u64,
}

impl Throttle {
    pub(super) fn successes(&self) -> u64 {
        self.state.lock().successes
    }

    async fn enter(&self) -> Slot<'_> {
        let _first_in_line = self.queue.lock().await;
        loop {
            let pause = {
                let mut state = self.state.lock();
                let pause = state.paused_until.filter(|until| *until > Instant::now());
                if pause.is_none() && state.limit.is_none_or(|limit| f64::from(state.active) + 1.0 <= limit) {
                    state.active += 1;
                    return Slot { throttle: self, cuts: state.cuts };
                }
                pause
            };
            match pause {
                Some(until) => tokio::time::sleep_until(until).await,
                None => self.room.notified().await,
            }
        }
    }
}

impl Slot<'_> {
    fn succeeded(&self) {
        let mut state = self.throttle.state.lock();
        state.successes += 1;
        state.limit = state.limit.map(|limit| limit + (1.0 / limit).max(0.1));
    }

    fn was_refused(&self, wait: Duration) {
        let mut state = self.throttle.state.lock();
        state.paused_until = state.paused_until.max(Some(Instant::now() + wait));
        if state.cuts == self.cuts {
            state.cuts += 1;
            state.limit = Some((f64::from(state.active) / 2.0).max(1.0));
        }
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        self.throttle.state.lock().active -= 1;
        self.throttle.room.notify_one();
    }
}
