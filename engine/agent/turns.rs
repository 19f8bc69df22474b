//! The loop: stream a turn, run its tool calls, repeat.
//!
//! History is only ever appended to, so each request begins with the one before it and prompt caches hit.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesOrdered;
use serde_json::{Value, json};

use super::history::History;
use super::transcript::Record;
use super::worker::Worker;
use super::{RunOptions, compact, gate};
use crate::model::{Health, Progress, ResolvedModel, check_health, respond_with_retries, wait_out_outage};
use crate::types::text::plain;
use crate::types::{
    Caller, Contract, Delta, Error, EventKind, Message, ModelError, Output, Reply, Request, Result, RunResult, Status,
    ToolCall, ToolResult,
};

/// How often one request may be answered with a summary before its overflow is taken as final.
const MOST_SUMMARIES: u32 = 2;

struct Loop<'a> {
    worker: &'a Arc<Worker>,
    model: &'a ResolvedModel,
    history: &'a mut History,
    options: &'a RunOptions,
    system: String,
    tools: Vec<Arc<Contract>>,
    result: RunResult,
}

/// Works on `prompt` until the model answers, a limit is reached or the run is cancelled.
pub async fn run(
    worker: &Arc<Worker>,
    model: &ResolvedModel,
    history: &mut History,
    prompt: String,
    options: &RunOptions,
) -> RunResult {
    worker.emit(EventKind::Start { model: model.name.clone(), task: prompt.clone() });
    worker.warnings.iter().for_each(|warning| worker.notice("warning", warning));
    let (system, tools, result) = (String::new(), worker.offered(model), RunResult::new(Status::Ok));
    let mut work = Loop { worker, model, history, options, system, tools, result };
    let mut timed_out = None;
    let deadline = async {
        if let Some(timeout) = options.timeout {
            timed_out = Some(time_out(worker, model, timeout).await);
            worker.cancel.cancel();
        }
        std::future::pending().await
    };
    let ended = tokio::select! { ended = work.steps(prompt) => ended, never = deadline => never };
    let mut result = work.result;
    match ended {
        Err(_) if let Some(Health::Down(reason)) = &timed_out => {
            (result.status, result.error, result.fatal) = (Status::Failed, Some(reason.clone()), true);
        }
        Err(_) if timed_out.is_some() => (result.status, result.error) = (Status::Limit, Some("it timed out".into())),
        Err(error) => {
            let failed = RunResult::from_error(&error);
            (result.status, result.error) = (failed.status, failed.error);
        }
        Ok(()) if result.status == Status::Ok && worker.parent.is_none() && worker.shared.blocked.load(Relaxed) => {
            result.status = Status::Blocked;
        }
        Ok(()) => {}
    }
    RunResult { usage: *worker.usage.lock(), ..result }
}

/// Waits until a run has had its time. In a batch, the time starts again after an outage.
async fn time_out(worker: &Worker, model: &ResolvedModel, timeout: Duration) -> Health {
    let limits = &worker.runtime().config.settings.limits;
    loop {
        tokio::time::sleep(timeout).await;
        if !worker.shared.waits_out_outages {
            return Health::Serving;
        }
        match check_health(model, &[], limits, &|progress| report(worker, progress, false)).await {
            Health::Recovered => {}
            health => return health,
        }
    }
}

impl Loop<'_> {
    async fn steps(&mut self, mut prompt: String) -> Result<()> {
        let (worker, runtime) = (self.worker, self.worker.runtime());
        let limits = &runtime.config.settings.limits;
        let usual_steps = if worker.parent.is_some() { limits.subagent_steps } else { limits.max_steps };
        let max_steps = self.options.max_steps.or(worker.agent.max_steps).unwrap_or(usual_steps.get());
        let mut corrections_left = limits.schema_retries;
        self.system = self.system_prompt()?;
        if self.history.cache_key.is_empty() {
            self.history.cache_key = worker.run.clone();
        }
        if let Some(schema) = &self.options.schema {
            prompt = self.words("structured_task", json!({ "task": prompt, "schema": schema.json.to_string() }))?;
        }
        self.push(Message::User { text: prompt, images: self.options.images.clone() });

        loop {
            if worker.shared.budgets.iter().any(|budget| budget.is_spent()) {
                self.reach_limit("the token budget is spent".into());
                return Ok(());
            }
            let is_last = self.result.steps >= max_steps;
            if is_last {
                self.reach_limit(format!("it reached its limit of {max_steps} steps"));
                self.push(Message::user(self.words("last_turn", json!({ "steps": max_steps }))?));
            }
            let reply =
                worker.cancel.run_until_cancelled(self.next_reply(!is_last)).await.ok_or_else(Error::interrupted)??;
            let (calls, text, cut_short) = (reply.calls.clone(), reply.text.clone(), reply.cut_short);
            self.push(Message::Assistant(reply));
            if !calls.is_empty() {
                self.run_calls(&calls).await;
                if worker.cancel.is_cancelled() {
                    return Err(Error::interrupted());
                }
                continue;
            }
            let data = self.options.schema.as_ref().map_or(Ok(Value::Null), |schema| schema.read(&text));
            self.result.text = text;
            match data {
                Ok(Value::Null) if cut_short => self.reach_limit("the provider cut the answer short".into()),
                Ok(data) => self.result.data = data,
                Err(_) if is_last => {}
                Err(errors) if corrections_left == 0 => {
                    return Err(Error::failed(format!("the answer does not fit the schema: {}", errors.join("; "))));
                }
                Err(errors) => {
                    corrections_left -= 1;
                    worker.notice("info", "the answer does not fit the schema, so the model is asked again");
                    self.push(Message::user(self.words("invalid_answer", json!({ "errors": errors }))?));
                    continue;
                }
            }
            return Ok(());
        }
    }

    async fn next_reply(&mut self, may_call_tools: bool) -> Result<Reply> {
        let worker = self.worker;
        if let Err(error) = compact::if_wanted(worker, self.model, self.history, "check").await {
            worker.notice("warning", &format!("older turns could not be summarised: {error}"));
        }
        let mut summaries = 0;
        let mut reply = loop {
            let effort = worker.shared.effort.as_deref();
            let request = Request {
                system: &self.system,
                messages: &self.history.messages,
                tools: &self.tools,
                may_call_tools,
                effort,
                cache_key: &self.history.cache_key,
                memory: Some(&self.history.encoded),
            };
            let error = match respond(worker, self.model, request, true).await {
                Ok(reply) => break reply,
                Err(error) => error,
            };
            summaries += 1;
            let may_shrink = matches!(error, ModelError::Overflow(_)) && summaries <= MOST_SUMMARIES;
            if !(may_shrink && compact::if_wanted(worker, self.model, self.history, "overflow").await?) {
                self.result.fatal = matches!(error, ModelError::Unusable(_));
                return Err(Error::failed(error));
            }
        };
        if reply.cut_short && (!reply.calls.is_empty() || self.options.schema.is_some()) {
            worker.notice("warning", "the provider cut this reply short, at its limit on output or by a filter");
        }
        if !may_call_tools {
            reply.calls.clear();
        }
        self.history.make_sendable(&mut reply);
        self.result.steps += 1;
        Ok(reply)
    }

    /// Calls that only read run side by side. Any other waits for those before it, and holds back those after.
    async fn run_calls(&mut self, calls: &[ToolCall]) {
        let mut running = FuturesOrdered::new();
        for (at, call) in calls.iter().enumerate() {
            let admitted = gate::admit(self.worker, gate::Call::by_model(call, self.worker.cancel.clone()));
            let only_reads = admitted.only_reads();
            while !only_reads && let Some(result) = running.next().await {
                self.push(result);
            }
            running.push_back(result_of(call, admitted));
            while (!only_reads || at + 1 == calls.len())
                && let Some(result) = running.next().await
            {
                self.push(result);
            }
        }
    }

    fn system_prompt(&self) -> Result<String> {
        let Worker { agent, parent, .. } = &**self.worker;
        let facts = json!({
        "agent": agent.name,
        "prompt": agent.prompt,
        "subagent": parent.is_some(),
        "cwd": self.worker.place().cwd.to_string_lossy(),
        "os": std::env::consts::OS,
        "date": jiff::Timestamp::now().strftime("%Y-%m-%d").to_string(),
        "instructions": self.worker.runtime().catalog.instructions,
        "tools": self.tools.iter().map(|tool| &tool.name).collect::<Vec<_>>(),
        "limits": self.worker.runtime().config.settings.limits,
            });
        self.words("system_prompt", self.worker.runtime().toolbox.environment.with_prompt_facts(facts))
    }

    fn words(&self, function: &str, facts: Value) -> Result<String> {
        Ok(plain(&self.worker.runtime().policy.context(function, facts)?))
    }

    fn push(&mut self, message: Message) {
        self.worker.record(self.history, Record::Message(message));
    }

    fn reach_limit(&mut self, which: String) {
        (self.result.status, self.result.error) = (Status::Limit, Some(which));
    }
}

async fn result_of(call: &ToolCall, admitted: gate::Admitted) -> Message {
    Message::Tool(match admitted.run().await {
        Ok(Output { text, images, .. }) => {
            ToolResult { id: call.id.clone(), name: call.name.clone(), text, is_error: false, images }
        }
        Err(error) => ToolResult::error(call, error),
    })
}

/// One reply, with retries. Its pieces become events only if it is `aloud`.
pub async fn respond(
    worker: &Worker,
    model: &ResolvedModel,
    request: Request<'_>,
    aloud: bool,
) -> Result<Reply, ModelError> {
    let report = |progress| report(worker, progress, aloud);
    let limits = &worker.runtime().config.settings.limits;
    let mut reply = match respond_with_retries(model, request, limits, &report).await {
        Err(error) if worker.shared.waits_out_outages => {
            wait_out_outage(model, request, error, limits, &report).await?
        }
        outcome => outcome?,
    };
    worker.runtime().config.keys.mask_in_place(&mut reply.text);
    worker.spend(reply.usage);
    Ok(reply)
}

fn report(worker: &Worker, progress: Progress, aloud: bool) {
    let keys = &worker.runtime().config.keys;
    match progress {
        Progress::Retry { attempt, wait, reason } => {
            worker.emit(EventKind::Retry { attempt, wait_ms: wait.as_millis() as u64, reason })
        }
        Progress::Delta(Delta::Text(text)) if aloud => worker.emit(EventKind::Text { text: keys.mask(&text).into() }),
        Progress::Delta(Delta::Reasoning(text)) if aloud => {
            worker.emit(EventKind::Reasoning { text: keys.mask(&text).into() })
        }
        Progress::Delta(_) => {}
        Progress::Spent(usage) => worker.spend(usage),
    }
}
