//! Tries a request again when that may help.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::Duration;

use rhagent_core::{Delta, Limits, Message, ModelError, Reply, Request};

use crate::failure::Failure;
use crate::progress::{Progress, Report};
use crate::resolved::ResolvedModel;

const LONGEST_BACKOFF: Duration = Duration::from_secs(30);
/// A provider that asks for a longer wait than this is reported instead of obeyed.
pub const LONGEST_WAIT: Duration = Duration::from_secs(15 * 60);
/// A reply of no use is paid for, unlike an error, so it is asked for again less often.
const MAX_BAD_REPLIES: u32 = 2;

pub fn backoff(limits: &Limits, failures: u32) -> Duration {
    let doubled = Duration::from_millis(limits.retry_base_ms.into()) * 2u32.pow(failures.min(16));
    doubled.min(LONGEST_BACKOFF).mul_f64(0.75 + fastrand::f64() / 2.0)
}

pub async fn retry(
    resolved: &ResolvedModel,
    request: Request<'_>,
    limits: &Limits,
    longest_wait: Duration,
    outer: Report<'_>,
) -> Result<Reply, ModelError> {
    let (attempts, streamed_text) = (AtomicU32::new(0), AtomicBool::new(false));
    // The provider retries too, with workarounds, so attempts are counted where all of them pass.
    let report = |mut progress: Progress| {
        match &mut progress {
            Progress::Delta(Delta::Text(_)) => streamed_text.store(true, Relaxed),
            Progress::Retry { attempt, .. } => {
                *attempt = attempts.fetch_add(1, Relaxed) + 1;
                streamed_text.store(false, Relaxed);
            }
            _ => {}
        }
        outer(progress);
    };
    let (mut strikes, mut bad_replies, mut successes_seen) = (0, 0, None);
    // The history with a word of advice at its end, which is for this request alone.
    let mut advised: Option<Vec<Message>> = None;
    loop {
        let request = advised.as_ref().map_or(request, |messages| Request { messages, memory: None, ..request });
        let slot = resolved.throttle.enter().await;
        let error = match resolved.ask(request, &report).await {
            Ok(reply) => {
                slot.succeeded();
                if !streamed_text.load(Relaxed) && !reply.text.is_empty() {
                    report(Progress::Delta(Delta::Text(reply.text.clone())));
                }
                return Ok(reply);
            }
            Err(Failure::BadReply { reason, .. }) if bad_replies >= limits.retries.min(MAX_BAD_REPLIES) => {
                return Err(ModelError::Rejected(reason));
            }
            Err(Failure::BadReply { reason, advice }) => {
                bad_replies += 1;
                report(Progress::Retry { attempt: 0, wait: Duration::ZERO, reason });
                if let Some(advice) = advice {
                    let history = &request.messages[..request.messages.len() - usize::from(advised.is_some())];
                    advised = Some([history, &[Message::user(advice)]].concat());
                }
                continue;
            }
            Err(Failure::Refusal(refusal)) => refusal.into_error(&[]),
            Err(Failure::Error(error)) => error,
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
        let wait = match told {
            // Waits of a moment, such as "in 20ms", would otherwise use up the tries before anything has changed.
            Some(told) if strikes > 0 => backoff(limits, strikes).max(*told),
            Some(told) => *told,
            // Rates are counted by the minute, so the waits must add up to one.
            None => backoff(limits, strikes + if is_rate_limit { 3 } else { 0 }),
        };
        if strikes >= limits.retries || wait > longest_wait {
            return Err(error);
        }
        if is_rate_limit {
            slot.was_refused(wait);
        }
        drop(slot);
        strikes += 1;
        report(Progress::Retry { attempt: 0, wait, reason: reason.clone() });
        tokio::time::sleep(wait).await;
    }
}
