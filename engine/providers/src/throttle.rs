//! Slows every run of a model down when its provider asks.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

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

pub struct Slot<'a> {
    throttle: &'a Throttle,
    cuts: u64,
}

impl Throttle {
    pub fn successes(&self) -> u64 {
        self.state.lock().successes
    }

    pub async fn enter(&self) -> Slot<'_> {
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
    pub fn succeeded(&self) {
        let mut state = self.throttle.state.lock();
        state.successes += 1;
        state.limit = state.limit.map(|limit| limit + (1.0 / limit).max(0.1));
    }

    pub fn was_refused(&self, wait: Duration) {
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
