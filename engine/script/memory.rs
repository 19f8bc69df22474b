//! Stops a model's script, or an extension, before it fills the memory.
//!
//! Rhai can limit each string and array, but not their sum, nor what a closure holds. So the process itself is watched.
//! What it gains while the script waits is others' doing, and does not count.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::process::resident_bytes;

const MOST_GROWTH: i64 = 512 << 20;
const BETWEEN_LOOKS: Duration = Duration::from_millis(2);

#[derive(Default)]
pub struct MemoryWatch {
    state: Mutex<State>,
    /// How often the script has waited.
    waits: AtomicU64,
}

#[derive(Default)]
struct State {
    last_look: Option<Instant>,
    /// The size then, and the number of waits. Most hooks end before the first is read.
    seen: Option<(u64, u64)>,
    growth: i64,
}

impl MemoryWatch {
    pub fn note_wait(&self) {
        self.waits.fetch_add(1, Relaxed);
    }

    /// Begins to count afresh, for a script that serves many commands.
    pub fn reset(&self) {
        *self.state.lock() = State::default();
    }

    /// Cheap enough for every operation, as it must be: a single one can double what a script holds.
    pub fn is_exceeded(&self) -> bool {
        let (mut state, now) = (self.state.lock(), Instant::now());
        if now - *state.last_look.get_or_insert(now) >= BETWEEN_LOOKS {
            let seen = resident_bytes().map(|size| (size, self.waits.load(Relaxed)));
            if let Some((then, now)) = state.seen.zip(seen).filter(|(then, now)| then.1 == now.1) {
                state.growth = (state.growth + now.0 as i64 - then.0 as i64).max(0);
            }
            (state.seen, state.last_look) = (seen, Some(now));
        }
        state.growth > MOST_GROWTH
    }
}
