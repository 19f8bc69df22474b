//! The one path of a model request: budgets, retries, `on_model_error`, and the count of what it cost.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::json;

use crate::gate::live::Masker;
use crate::runtime::hooks::{Hook, HookData};
use crate::runtime::worker::Worker;
use crate::types::{Delta, EventKind, Health, ModelError, Progress, Reply, Request, Result, ServedModel};

/// One reply, whose pieces become events only if it is `aloud`. `model` is left as the one that was asked last.
///
/// The outer error is a budget's or a hook's, and the inner one the model's.
pub async fn respond(
    worker: &Worker,
    model: &mut Arc<dyn ServedModel>,
    request: Request<'_>,
    aloud: bool,
) -> Result<Result<Reply, ModelError>> {
    let request = Request { background: Some(&worker.shared.background), ..request };
    let (limits, mut tried) = (&worker.runtime().config.limits, Vec::new());
    loop {
        worker.id.budgets.iter().try_for_each(|budget| budget.enforce().and(budget.check_price(&**model)))?;
        let reporter = Reporter::new(worker, model.clone(), aloud);
        let report = |progress| reporter.report(progress);
        let mut outcome = model.reply(request, limits, &report).await;
        if let Err(error) = outcome {
            tried.push(model.name().to_owned());
            if let Some(other) = fallback(worker, &error, &tried).await? {
                let reason = format!("{error}; going on with {}", other.name());
                report(Progress::Retry { attempt: tried.len() as u32, wait: Duration::ZERO, reason });
                // The run's own model is not tried again at every step.
                worker
                    .model
                    .lock()
                    .iter_mut()
                    .filter(|own| own.name() == model.name())
                    .for_each(|own| *own = other.clone());
                *model = other;
                continue;
            }
            outcome = match worker.shared.options.is_unattended {
                true => {
                    model
                        .wait_out_outage(request, error, limits, worker.shared.options.waits_from_the_start, &report)
                        .await
                }
                false => Err(error),
            };
        }
        if let Ok(reply) = &mut outcome {
            reporter.flush();
            worker.runtime().config.keys.mask_in_place(&mut reply.text);
            report(Progress::Spent(reply.usage));
        }
        return Ok(outcome);
    }
}

/// The model that `on_model_error` names, unless it has failed too.
async fn fallback(worker: &Worker, error: &ModelError, tried: &[String]) -> Result<Option<Arc<dyn ServedModel>>> {
    let kind = match error {
        _ if !worker.has_hook(Hook::ModelError) => return Ok(None),
        ModelError::Overflow(_) => return Ok(None),
        ModelError::Transient(..) => "down",
        ModelError::RateLimited(..) => "rate_limited",
        ModelError::Unusable(_) => "unusable",
        _ => "rejected",
    };
    let failure = json!({ "model": tried.last(), "error": error.to_string(), "kind": kind, "tried": tried });
    let seen = worker.fire(Hook::ModelError, HookData::of(failure)).await?;
    let named = seen.texts().last().map(|name| worker.runtime().model(Some(name))).transpose();
    let named = named.map_err(|fault| {
        let message = format!("{error}; and the model to go on with cannot be used: {}", fault.message());
        fault.with_message(message)
    })?;
    Ok(named.filter(|model| tried.iter().all(|name| name != model.name())))
}

/// Waits until a run has had its time. For an unattended one, the time starts again after an outage.
pub async fn time_out(worker: &Worker, model: Arc<dyn ServedModel>, timeout: Duration) -> Health {
    let (limits, reporter) = (&worker.runtime().config.limits, Reporter::new(worker, model, false));
    loop {
        tokio::time::sleep(timeout).await;
        if !worker.shared.options.is_unattended {
            return Health::Serving;
        }
        match reporter
            .model
            .health(limits, worker.shared.options.waits_from_the_start, &|progress| reporter.report(progress))
            .await
        {
            Health::Recovered => {}
            health => return health,
        }
    }
}

/// Turns a request's progress into events.
struct Reporter<'a> {
    worker: &'a Worker,
    model: Arc<dyn ServedModel>,
    aloud: bool,
    began: Mutex<Instant>,
    text: Mutex<Masker>,
    reasoning: Mutex<Masker>,
}

impl<'a> Reporter<'a> {
    fn new(worker: &'a Worker, model: Arc<dyn ServedModel>, aloud: bool) -> Self {
        Self { worker, model, aloud, began: Instant::now().into(), text: Mutex::default(), reasoning: Mutex::default() }
    }

    fn report(&self, progress: Progress) {
        let keys = &self.worker.runtime().config.keys;
        match progress {
            Progress::Retry { attempt, wait, reason } => {
                (*self.text.lock(), *self.reasoning.lock()) = Default::default();
                *self.began.lock() = Instant::now() + wait;
                self.worker.emit(EventKind::Retry { attempt, wait_ms: wait.as_millis() as u64, reason });
            }
            Progress::Delta(_) if !self.aloud => {}
            Progress::Delta(Delta::Reasoning(piece)) => {
                self.say(self.reasoning.lock().push(&piece, keys), String::new())
            }
            Progress::Delta(Delta::Text(piece)) => {
                self.say(self.reasoning.lock().finish(), self.text.lock().push(&piece, keys))
            }
            Progress::Spent(usage) => self.worker.spend(&*self.model, usage, self.began.lock().elapsed()),
        }
    }

    fn flush(&self) {
        self.say(self.reasoning.lock().finish(), self.text.lock().finish());
    }

    fn say(&self, reasoning: String, text: String) {
        if !reasoning.is_empty() {
            self.worker.emit(EventKind::Reasoning { text: reasoning });
        }
        if !text.is_empty() {
            self.worker.emit(EventKind::Text { text });
        }
    }
}
