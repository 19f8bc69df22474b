//! The messages from an engine to Python, and the tools and approvals that wait for an answer to one.
//!
//! A message is the JSON array `[job, kind, body]`. An answer that is lost or malformed never approves.

use std::collections::HashMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::{Condvar, Mutex};
use rhagent_core::{Approval, ApprovalRequest, Arguments, Contract, Error, Output, Result, Tool, ToolContext};
use serde::Serialize;
use serde_json::{Value, json};
use tokio::sync::oneshot;

#[derive(Default)]
pub struct Mailbox {
    outbox: Mutex<Outbox>,
    arrival: Condvar,
    questions: Mutex<HashMap<u64, oneshot::Sender<Value>>>,
    last_question: AtomicU64,
    /// Known once the settings are loaded, which is after the tools are made.
    pub longest_call: OnceLock<Duration>,
}

#[derive(Default)]
struct Outbox {
    messages: Vec<String>,
    closed: bool,
}

/// An error as Python is told of it.
pub fn fault(error: &Error) -> Value {
    json!({ "kind": error.kind(), "message": error.to_string() })
}

impl Mailbox {
    pub fn send(&self, job: u64, kind: &str, body: impl Serialize) {
        let message = json!([job, kind, body]).to_string();
        self.outbox.lock().messages.push(message);
        self.arrival.notify_one();
    }

    /// Waits for messages. There are none once it is closed.
    pub fn collect(&self) -> Vec<String> {
        let mut outbox = self.outbox.lock();
        self.arrival.wait_while(&mut outbox, |outbox| outbox.messages.is_empty() && !outbox.closed);
        std::mem::take(&mut outbox.messages)
    }

    pub fn close(&self) {
        self.outbox.lock().closed = true;
        self.arrival.notify_all();
    }

    pub fn answer(&self, question: u64, answer: Value) {
        if let Some(asker) = self.questions.lock().remove(&question) {
            let _ = asker.send(answer);
        }
    }

    async fn ask(&self, job: u64, kind: &str, body: impl Serialize) -> Value {
        let (number, (asker, answer)) = (self.last_question.fetch_add(1, Relaxed), oneshot::channel());
        self.questions.lock().insert(number, asker);
        let _withdrawn_if_dropped = Question { mailbox: self, job, number };
        self.send(job, kind, (number, body));
        answer.await.unwrap_or_default()
    }

    pub async fn approve(self: Arc<Self>, request: ApprovalRequest) -> Approval {
        match self.ask(request.requester, "approve", request).await {
            Value::Bool(true) => Approval::Allow,
            reason => Approval::Decline(reason.as_str().unwrap_or_default().into()),
        }
    }
}

struct Question<'a> {
    mailbox: &'a Mailbox,
    job: u64,
    number: u64,
}

impl Drop for Question<'_> {
    fn drop(&mut self) {
        if self.mailbox.questions.lock().remove(&self.number).is_some() {
            self.mailbox.send(self.job, "withdraw", self.number);
        }
    }
}

/// A function of the embedding Python program.
pub struct InProcessTool {
    pub contract: Arc<Contract>,
    pub mailbox: Arc<Mailbox>,
}

#[async_trait]
impl Tool for InProcessTool {
    fn contract(&self) -> &Arc<Contract> {
        &self.contract
    }

    fn runs_alongside(&self) -> bool {
        self.contract.is_free_observation()
    }

    async fn call(&self, args: Arguments, context: &ToolContext) -> Result<Output> {
        let limit = self.mailbox.longest_call.get().copied().unwrap_or(Duration::MAX);
        let asked = self.mailbox.ask(context.caller.requester(), "call", (&self.contract.name, args));
        let overdue = |_| Error::failed(format!("TimeoutError: no result after {} s", limit.as_secs()));
        let mut answer = tokio::time::timeout(limit, asked).await.map_err(overdue)?;
        match answer.get_mut("value") {
            Some(value) => Ok(value.take().into()),
            None => Err(Error::failed(answer["error"].as_str().unwrap_or("the tool gave no result"))),
        }
    }
}

pub fn read<T: serde::de::DeserializeOwned>(json: &[u8]) -> Result<T> {
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_slice(json)).map_err(Error::config)
}
