//! What a person has answered "always" to. What such an answer covers is `grants.rhai`'s choice.
//!
//! Grants count only where a person answers, so a headless run goes by the config alone.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::runtime::controls::Pending;
use crate::runtime::loaded::Runtime;
use crate::types::{Result, ToolRequest};

/// Where a project's grants are stored. They are in the user's state, and never in the checkout.
const OWNER: &str = "repl";
const KEY: &str = "granted";

/// How long a grant lasts.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Lasting {
    Conversation,
    Project,
}

/// What "always" would let through, for one call.
#[derive(Serialize, Deserialize)]
pub struct Offer {
    pub keys: Vec<Value>,
    /// The same in words.
    pub covers: String,
}

/// One person's grants.
pub struct Grants<'a> {
    pub runtime: &'a Runtime,
    pub person: Arc<Pending>,
}

impl Grants<'_> {
    pub fn keys(&self, lasting: Lasting) -> Result<Vec<Value>> {
        if lasting == Lasting::Conversation {
            return Ok(self.person.granted.lock().clone());
        }
        let (store, owner) = self.runtime.config.project_store(OWNER);
        Ok(as_list(store.get(&owner, KEY)?.as_ref()))
    }

    /// Changes the grants without losing what another process stores meanwhile.
    pub fn update(&self, lasting: Lasting, change: impl Fn(&mut Vec<Value>)) -> Result<()> {
        if lasting == Lasting::Conversation {
            change(&mut self.person.granted.lock());
            return Ok(());
        }
        let (store, owner) = self.runtime.config.project_store(OWNER);
        loop {
            let old = store.get(&owner, KEY)?;
            let mut keys = as_list(old.as_ref());
            change(&mut keys);
            if store.set(&owner, KEY, Some(keys.into()), &|now| now == old.as_ref())? {
                return Ok(());
            }
        }
    }

    pub(super) fn add(&self, offer: &Offer, lasting: Lasting) -> Result<()> {
        self.update(lasting, |keys| {
            keys.retain(|key| !offer.keys.contains(key));
            keys.extend_from_slice(&offer.keys);
        })
    }

    pub(super) fn offer(&self, request: &ToolRequest) -> Result<Option<Offer>> {
        Ok(serde_json::from_value(self.runtime.hooks.ask("grants", "offer", json!(request))?).unwrap_or_default())
    }

    pub(super) fn cover(&self, request: &ToolRequest, offer: &Offer) -> Result<bool> {
        let granted = [self.keys(Lasting::Conversation)?, self.keys(Lasting::Project)?].concat();
        let facts = || json!({ "request": request, "keys": offer.keys, "granted": granted });
        Ok(!granted.is_empty() && self.runtime.hooks.ask("grants", "is_covered", facts())? == true)
    }
}

fn as_list(stored: Option<&Value>) -> Vec<Value> {
    stored.and_then(Value::as_array).cloned().unwrap_or_default()
}
