//! JSON values that scripts keep by key, whether on disk, with a conversation or with a run.

use std::collections::HashMap;

use parking_lot::Mutex;
use serde_json::Value;

use super::{Arguments, Result};

/// Each script, its `owner`, has keys of its own.
pub trait Values: Send + Sync {
    fn all(&self, owner: &str) -> Result<Arguments>;

    fn get(&self, owner: &str, key: &str) -> Result<Option<Value>> {
        Ok(self.all(owner)?.shift_remove(key))
    }

    /// Sets `key`, or with `None` removes it, if `only_if` accepts its present value. Says whether it did.
    fn set(
        &self,
        owner: &str,
        key: &str,
        value: Option<Value>,
        only_if: &dyn Fn(Option<&Value>) -> bool,
    ) -> Result<bool>;
}

/// Values in memory.
#[derive(Default)]
pub struct ValueMap(Mutex<HashMap<String, Arguments>>);

impl Clone for ValueMap {
    fn clone(&self) -> Self {
        Self(self.0.lock().clone().into())
    }
}

impl Values for ValueMap {
    fn all(&self, owner: &str) -> Result<Arguments> {
        Ok(self.0.lock().get(owner).cloned().unwrap_or_default())
    }

    fn get(&self, owner: &str, key: &str) -> Result<Option<Value>> {
        Ok(self.0.lock().get(owner).and_then(|values| values.get(key).cloned()))
    }

    fn set(
        &self,
        owner: &str,
        key: &str,
        value: Option<Value>,
        only_if: &dyn Fn(Option<&Value>) -> bool,
    ) -> Result<bool> {
        let mut owners = self.0.lock();
        let values = owners.entry(owner.into()).or_default();
        if !only_if(values.get(key)) {
            return Ok(false);
        }
        match value {
            Some(value) => values.insert(key.into(), value),
            None => values.shift_remove(key),
        };
        Ok(true)
    }
}

/// The values that last as long as a run, and as long as its conversation.
#[derive(Clone)]
pub struct Stores {
    pub run: std::sync::Arc<dyn Values>,
    pub conversation: std::sync::Arc<dyn Values>,
}
