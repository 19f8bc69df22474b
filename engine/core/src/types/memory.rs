//! Lets a lower module keep values of its own types for as long as a conversation lasts.

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

/// At most one value of each type. Clones share them, and nothing here is saved.
#[derive(Debug, Clone, Default)]
pub struct Memory(Arc<Mutex<HashMap<TypeId, Arc<dyn Any + Send + Sync>>>>);

impl Memory {
    /// The value of this type, which starts as its default.
    pub fn get<T: Default + Send + Sync + 'static>(&self) -> Arc<T> {
        let value = self.0.lock().entry(TypeId::of::<T>()).or_insert_with(|| Arc::<T>::default()).clone();
        value.downcast().unwrap_or_default()
    }
}
