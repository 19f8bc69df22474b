//! The mode, the model and the approver, which may change at any time.
//!
//! They come in layers. What a conversation has not chosen comes from its script, and then from its engine.

use std::collections::HashMap;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::{Mutex, RwLock};
use serde_json::Value;
use tokio::sync::oneshot;

use crate::types::text::random_id;
use crate::types::{Answer, Approval, ApprovalRequest, EventKind, Question, Secrets};

/// Who answers approvals and questions.
#[derive(Clone)]
pub enum Approver {
    /// Approves everything and answers no question, as `--yes` does.
    Yes,
    /// Answers approvals, and no question.
    Callback(Arc<dyn Fn(ApprovalRequest) -> BoxFuture<'static, Approval> + Send + Sync>),
    /// Both go out as events, and wait for an answer.
    Interactive(Arc<Pending>),
}

impl Approver {
    pub fn callback<F>(callback: impl Fn(ApprovalRequest) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output: Into<Approval>> + Send,
    {
        let callback = Arc::new(callback);
        Self::Callback(Arc::new(move |request| {
            let callback = callback.clone();
            async move { callback(request).await.into() }.boxed()
        }))
    }

    pub fn interactive() -> Self {
        Self::Interactive(Arc::default())
    }
}

/// A person who answers.
#[derive(Default)]
pub struct Pending {
    /// The requests that wait for them, by id.
    waiting: Mutex<HashMap<String, oneshot::Sender<Value>>>,
    /// What they have allowed for the rest of the conversation.
    pub granted: Mutex<Vec<Value>>,
}

impl Pending {
    /// Has `announce` send out the new request's id, and waits. Dropping the future withdraws the request.
    pub async fn wait(&self, announce: impl FnOnce(String)) -> Value {
        let (id, (asker, answer)) = (random_id(), oneshot::channel());
        {
            let mut waiting = self.waiting.lock();
            waiting.retain(|_, asker| !asker.is_closed());
            waiting.insert(id.clone(), asker);
        }
        announce(id);
        answer.await.unwrap_or_default()
    }
}

/// One layer's own choices.
#[derive(Clone, Default)]
pub struct Choices {
    pub mode: Option<String>,
    pub model: Option<String>,
    pub effort: Option<String>,
    pub approver: Option<Approver>,
    /// Begin runs without the MCP servers that are still starting.
    pub skips_slow_servers: Option<bool>,
    /// Whose background processes these are. Each conversation that a program opens has one, and its forks share it.
    pub owner: Option<u64>,
}

#[derive(Clone, Default)]
pub struct Controls {
    pub own: Arc<RwLock<Choices>>,
    below: Option<Arc<Controls>>,
}

impl Controls {
    /// A new layer over this one.
    pub fn with(&self, choices: Choices) -> Self {
        Self { own: Arc::new(choices.into()), below: Some(Arc::new(self.clone())) }
    }

    /// A layer that starts as this one is, and goes its own way.
    pub fn forked(&self) -> Self {
        let mut choices = self.own.read().clone();
        if let Some(Approver::Interactive(pending)) = &mut choices.approver {
            *pending = Arc::default();
        }
        Self { own: Arc::new(choices.into()), below: self.below.clone() }
    }

    /// The choice of the topmost layer that has made it.
    pub fn get<T>(&self, choice: impl Fn(&Choices) -> Option<T>) -> Option<T> {
        std::iter::successors(Some(self), |layer| layer.below.as_deref()).find_map(|layer| choice(&layer.own.read()))
    }

    pub fn approver(&self) -> Option<Approver> {
        self.get(|it| it.approver.clone())
    }

    /// Whether someone decides each approval.
    pub fn has_approver(&self) -> bool {
        !matches!(self.approver(), None | Some(Approver::Yes))
    }

    pub fn waits_for_servers(&self) -> bool {
        self.get(|it| it.skips_slow_servers) != Some(true)
    }

    /// Where questions wait, if anyone answers them.
    pub fn pending(&self) -> Option<Arc<Pending>> {
        if let Some(Approver::Interactive(pending)) = self.approver() { Some(pending) } else { None }
    }

    pub fn is_waiting(&self, request: &str) -> bool {
        self.pending().is_some_and(|it| it.waiting.lock().get(request).is_some_and(|asker| !asker.is_closed()))
    }

    /// Says whether the request was still waiting.
    pub fn answer(&self, request: &str, answer: Value) -> bool {
        self.pending().and_then(|it| it.waiting.lock().remove(request)).is_some_and(|asker| asker.send(answer).is_ok())
    }

    pub async fn ask(&self, question: Question, keys: &Secrets, emit: impl FnOnce(EventKind)) -> Answer {
        let Some(pending) = self.pending() else { return Answer::Undeliverable };
        let mut masked = serde_json::json!(question);
        keys.mask_value(&mut masked);
        let question = serde_json::from_value(masked).unwrap_or_default();
        match pending.wait(|request| emit(EventKind::Question { request, question })).await {
            Value::Object(values) => Answer::Submitted(values),
            _ => Answer::Cancelled,
        }
    }
}
