//! Stops a model's script, or an extension, before it fills the memory.
//!
//! Rhai can limit each string and array, but not their sum, nor what a closure holds. So the process itself is watched.
//! What it gains while the script waits is others' doing, and does not count.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

const MAX_GROWTH: i64 = 512 << 20;
const BETWEEN_LOOKS: Duration = Duration::from_millis(2);

pub struct MemoryWatch(Mutex<State>, fn() -> Option<u64>);

#[derive(Default)]
struct State {
    last_look: Option<Instant>,
    /// The size then, unless the script has waited since. Most hooks end before the first is read.
    seen: Option<u64>,
    growth: i64,
}

impl MemoryWatch {
    pub fn new(resident_bytes: fn() -> Option<u64>) -> Self {
        Self(Mutex::default(), resident_bytes)
    }

    pub fn note_wait(&self) {
        self.0.lock().seen = None;
    }

    /// Begins to count afresh, for a script that serves many commands.
    pub fn reset(&self) {
        *self.0.lock() = State::default();
    }

    /// Cheap enough for every operation, as it must be: a single one can double what a script holds.
    pub fn is_exceeded(&self) -> bool {
        let (mut state, now) = (self.0.lock(), Instant::now());
        if now - *state.last_look.get_or_insert(now) >= BETWEEN_LOOKS {
            let seen = self.1();
            if let Some((then, now)) = state.seen.zip(seen) {
                state.growth = (state.growth + now as i64 - then as i64).max(0);
            }
            (state.seen, state.last_look) = (seen, Some(now));
        }
        state.growth > MAX_GROWTH
    }
}
