//! Stops a model's script before it fills the memory.
//!
//! Rhai limits each string and array, but not their sum, nor what a closure holds. So the process itself is watched.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::process::resident_bytes;

const MOST_GROWTH: u64 = 512 << 20;
const BETWEEN_LOOKS: Duration = Duration::from_millis(2);

pub struct MemoryWatch {
    ceiling: Option<u64>,
    last_look: Mutex<Instant>,
}

impl MemoryWatch {
    pub fn start() -> Self {
        Self { ceiling: resident_bytes().map(|now| now + MOST_GROWTH), last_look: Instant::now().into() }
    }

    /// Cheap enough for every operation, as it must be: a single one can double what a script holds.
    pub fn is_exceeded(&self) -> bool {
        let mut last_look = self.last_look.lock();
        if last_look.elapsed() < BETWEEN_LOOKS {
            return false;
        }
        *last_look = Instant::now();
        resident_bytes().zip(self.ceiling).is_some_and(|(now, ceiling)| now > ceiling)
    }
}
