//! A model that is ready to be asked, with what all of its runs share.

use std::sync::Arc;

use rhagent_core::{Health, Model, Reply, Request};
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tokio::time::Instant;

use crate::facts::Facts;
use crate::failure::Failure;
use crate::progress::{Progress, Report, report_spent};
use crate::provider::Provider;
use crate::throttle::Throttle;
use crate::verdict;

pub struct ResolvedModel {
    /// `PROVIDER:ID`.
    pub name: String,
    pub(crate) facts: Facts,
    backend: Backend,
    pub(crate) throttle: Throttle,
    /// One run probes a failing provider, and the others that have failed meanwhile take its finding.
    pub(crate) watch: Mutex<Watch>,
}

pub(crate) enum Backend {
    Provider(Box<Provider>),
    /// The embedding program's own.
    Custom(Arc<dyn Model>),
}

#[derive(Default)]
pub(crate) struct Watch {
    pub latest: Option<(Instant, Health)>,
    /// When the outage began, and the model's count of successes then. Another success ends it.
    pub outage: Option<(Instant, u64)>,
}

impl ResolvedModel {
    pub(crate) fn new(name: String, backend: Backend, facts: Facts) -> Arc<Self> {
        let (throttle, watch) = Default::default();
        Arc::new(Self { name, facts, backend, throttle, watch })
    }

    /// Its window, where that is from, and how its provider is reached.
    pub fn describe(&self) -> Value {
        let mut facts = if let Backend::Provider(provider) = &self.backend { provider.describe() } else { json!({}) };
        (facts["model"], facts["reasoning"]) = (json!(self.name), json!(self.facts.known.reasoning));
        (facts["context_window"], facts["window_from"]) =
            (json!(self.facts.window()), json!(self.facts.window_source()));
        facts
    }

    /// One try. What a failed one cost is reported.
    pub(crate) async fn ask(&self, request: Request<'_>, report: Report<'_>) -> Result<Reply, Failure> {
        match &self.backend {
            // Boxed, since it is large and would be part of the state of every run.
            Backend::Provider(provider) => Box::pin(provider.ask(request, report)).await,
            Backend::Custom(model) => {
                let reply = model.respond(request, &|delta| report(Progress::Delta(delta))).await?;
                verdict::of_content(&reply, &request).inspect_err(|_| report_spent(report, reply.usage))?;
                Ok(reply)
            }
        }
    }
}
