//! Lets a lower module keep values of its own types for as long as a conversation lasts.

use std::sync::Arc;

use parking_lot::Mutex;

/// At most one value of each type. Clones share them, and nothing here is saved.
#[derive(Debug, Clone, Default)]
pub struct Memory(Arc<Mutex<http::Extensions>>);

impl Memory {
    /// The value of this type, which starts as its default.
    pub fn get<T: Default + Send + Sync + 'static>(&self) -> Arc<T> {
        self.0.lock().get_or_insert_default::<Arc<T>>().clone()
    }
}
