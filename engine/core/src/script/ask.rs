//! Calls the scripts that only choose, such as the roster and the wording of prompts. Rust holds no copy of them.

use std::sync::Arc;

use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::invocation::{Invocation, Privileges};
use super::library::Library;
use super::value::{from_json, to_json};
use crate::types::{Error, Result};

impl Library {
    /// What a function of the script called `script` returns. It can have no effects.
    pub fn ask(self: &Arc<Self>, script: &str, function: &str, args: &[Value]) -> Result<Value> {
        let invocation = self.choosing();
        let returned =
            invocation.call_named(&invocation.engine(), script, function, args.iter().map(from_json).collect())?;
        to_json(&returned.flatten()).map_err(|error| self.blame(script, function, args.len(), Error::config(error)))
    }

    /// Places a fault in what a function returned at that function.
    pub fn blame(&self, script: &str, function: &str, arity: usize, fault: Error) -> Error {
        match self.script(script) {
            Ok(script) => self.sources.blame(fault, script.defining(function, arity), function),
            Err(error) => error,
        }
    }

    /// An invocation that can have no effects.
    pub fn choosing(self: &Arc<Self>) -> Arc<Invocation> {
        let invocation = Invocation::new(self.clone(), Privileges::Policy, CancellationToken::new());
        invocation.set_owner("policy");
        Arc::new(invocation)
    }
}
