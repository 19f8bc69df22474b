//! The model that `rhagent script test` uses: it gives the replies that the test wrote, in order.

use std::collections::VecDeque;

use async_trait::async_trait;
use parking_lot::Mutex;
use rhagent_core::{Delta, Model, ModelError, Reply, Request};
use serde_json::{Value, json};

#[derive(Default)]
pub struct ScriptedModel {
    pub replies: Mutex<VecDeque<Result<Reply, String>>>,
    /// What it was asked, for the test to assert on.
    pub requests: Mutex<Vec<Value>>,
}

#[async_trait]
impl Model for ScriptedModel {
    async fn respond(&self, request: Request<'_>, _: &(dyn Fn(Delta) + Send + Sync)) -> Result<Reply, ModelError> {
        let tools: Vec<&str> = request.tools.iter().map(|tool| tool.name.as_str()).collect();
        self.requests.lock().push(json!({ "system": request.system, "messages": request.messages, "tools": tools }));
        let next = self.replies.lock().pop_front();
        next.unwrap_or_else(|| Err("the test has no reply left; add one with model_replies([…])".into()))
            .map_err(ModelError::Rejected)
    }
}
