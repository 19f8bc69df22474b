//! The loop: ask the model, run its calls, repeat.
//!
//! History is only ever appended to, so each request begins with the one before it and prompt caches hit.

use crate::types::Wake;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use serde_json::{Value, json};

use super::request::{self, Preamble};
use super::respond::time_out;
use crate::gate::calls;
use crate::records::history::History;
use crate::records::transcript::Record;
use crate::runtime::hooks::{Hook, HookData, set_by_hook};
use crate::runtime::inbox::Inbox;
use crate::runtime::options::RunOptions;
use crate::runtime::worker::{Identity, Shared, Worker};
use crate::types::text::{cap, first_line, plain, shorten};
use crate::types::{
    Agent, Error, EventKind, Health, Message, Reply, Result, RunResult, ServedModel, Status, StopReason,
};

/// One run, before it has started.
pub struct Assignment<'a> {
    pub agent: Arc<Agent>,
    pub model: Arc<dyn ServedModel>,
    pub task: String,
    pub options: &'a RunOptions,
    pub inbox: &'a Inbox,
    /// What to tell the user once it has started.
    pub note: Option<String>,
    /// The history already has this run's task, and this many of its steps.
    pub resumed_steps: Option<u32>,
}

#[derive(Default)]
struct HasStarted(std::sync::atomic::AtomicBool);

struct Loop<'a> {
    worker: &'a Arc<Worker>,
    history: &'a mut History,
    job: &'a Assignment<'a>,
    result: RunResult,
    /// How often the answer has been sent back by the schema, and by `on_stop`.
    corrections: u32,
    rounds: u32,
}

/// Works until the model answers, a limit is reached or the run is cancelled. The caller reports the result.
pub async fn run(
    shared: Arc<Shared>,
    id: Identity,
    history: &mut History,
    job: Assignment<'_>,
) -> (Arc<Worker>, RunResult) {
    let Shared { runtime, controls, .. } = &*shared;
    let (is_subagent, has_person) = (id.parent.is_some(), controls.pending().is_some());
    let selection = runtime.toolbox.select(&job.agent, is_subagent, has_person, controls.waits_for_servers());
    let selection = id.cancel.run_until_cancelled(selection).await.unwrap_or_default();
    let worker = Worker::new(shared, id, job.agent.clone(), selection.items);
    *worker.model.lock() = Some(job.model.clone());
    worker.emit(EventKind::Start { model: job.model.name().to_owned(), task: job.task.clone() });
    // Messages and events from the background go to the top conversation's turn.
    let background = (!is_subagent).then(|| worker.shared.background.clone());
    background.iter().for_each(|it| it.begin_turn(worker.shared.sink.clone()));
    let warnings = selection.problems.iter().map(|problem| problem.error.to_string());
    warnings.chain(job.note.clone()).for_each(|warning| worker.notice("warning", &warning));

    let result = RunResult { model: Some(job.model.name().to_owned()), ..RunResult::new(Status::Ok) };
    let mut work = Loop { worker: &worker, history, job: &job, result, corrections: 0, rounds: 0 };
    let mut timed_out = None;
    let deadline = async {
        if let Some(timeout) = job.options.timeout {
            timed_out = Some(time_out(&worker, job.model.clone(), timeout).await);
            worker.id.cancel.cancel();
        }
        std::future::pending().await
    };
    let ended = tokio::select! { ended = work.steps() => ended, never = deadline => never };
    let mut result = RunResult { unsent: job.inbox.close(), ..work.result };
    match ended {
        Err(_) if let Some(Health::Down(reason)) = &timed_out => {
            (result.status, result.error, result.fatal) = (Status::Failed, Some(reason.clone()), true);
        }
        Err(_) if timed_out.is_some() => {
            (result.status, result.error) = (Status::Limit, Some("it timed out".into()));
            result.stop_reason = Some(StopReason::Timeout);
        }
        Err(error) => {
            let said = worker.runtime().config.keys.mask(&error.to_string()).into_owned();
            (result.status, result.error) = (RunResult::from_error(&error).status, Some(said));
            result.stop_reason = error.stop_reason();
        }
        Ok(()) if worker.is_top() && worker.shared.blocked.load(Relaxed) => result.status = Status::Blocked,
        Ok(()) => {}
    }
    let with_spending = |result| RunResult { usage: worker.spent().usage(), cost: worker.spent().cost(), ..result };
    if worker.has_hook(Hook::End) {
        let mut data = HookData::of(json!(with_spending(result.clone())));
        data.fields.insert("task".into(), job.task.clone().into());
        worker.inform(Hook::End, data).await;
    }
    background.iter().for_each(|it| it.end_turn(result.status == Status::Interrupted));
    let result = with_spending(result);
    (worker, result)
}

impl Loop<'_> {
    async fn steps(&mut self) -> Result<()> {
        let (worker, inbox) = (self.worker, self.job.inbox);
        let limits = &worker.runtime().config.limits;
        let usual_steps = if worker.id.parent.is_some() { limits.subagent_steps } else { limits.max_steps };
        let max_steps = self.job.options.max_steps.or(worker.agent.max_steps).unwrap_or(usual_steps.get());
        let mut preamble = self.begin(max_steps).await?;
        self.result.steps = self.job.resumed_steps.unwrap_or(0);
        let mut open = self.job.resumed_steps.and_then(|_| self.history.open_reply());
        loop {
            let is_resumed = open.is_some();
            let Reply { calls, text, cut_short, filtered, .. } = match open.take() {
                Some(reply) => reply,
                None => self.step(&mut preamble, max_steps).await?,
            };
            if !calls.is_empty() {
                match is_resumed {
                    true => calls::resume(worker, self.history, &calls).await,
                    false => calls::run(worker, self.history, &calls).await,
                }
                if worker.id.cancel.is_cancelled() {
                    return Err(Error::interrupted());
                }
                continue;
            }
            let misfits = self.take_answer(text);
            if self.result.steps > max_steps {
                return Err(Error::limit(StopReason::MaxSteps, format!("it reached its limit of {max_steps} steps")));
            }
            if cut_short && self.result.data.is_null() && misfits.is_empty() {
                let (reason, cause) = if filtered {
                    (StopReason::Refusal, ", with its content filter")
                } else {
                    (StopReason::OutputLimit, "")
                };
                return Err(Error::limit(reason, format!("the provider cut the answer short{cause}")));
            }
            if !inbox.is_empty() {
                continue;
            }
            match self.objection(misfits).await? {
                Some(objection) => self.push(Message::user(objection)),
                None if self.result.steps < max_steps && self.go_on_for_wake()? => {}
                None if inbox.close_if_empty() => return Ok(()),
                None => {}
            }
        }
    }

    /// Gets the model's next reply, and records it. Gives its calls and its text.
    async fn step(&mut self, preamble: &mut Preamble, max_steps: u32) -> Result<Reply> {
        let worker = self.worker;
        worker.id.budgets.iter().try_for_each(|budget| budget.enforce())?;
        worker.shared.options.journal.iter().try_for_each(|journal| journal.check())?;
        for text in self.job.inbox.take() {
            self.push(Message::user(&text));
            worker.emit(EventKind::Steer { text });
        }
        if worker.id.parent.is_none() {
            worker
                .shared
                .background
                .with_wakes(std::mem::take)
                .into_iter()
                .try_for_each(|wake| self.push_wake(wake))?;
        }
        let is_last = self.result.steps >= max_steps;
        if is_last {
            self.push(Message::user(self.words("last_turn", json!({ "steps": max_steps }))?));
        }
        let reply = request::next_reply(worker, preamble, self.history, !is_last, &mut self.result);
        let reply = worker.id.cancel.run_until_cancelled(reply).await.ok_or_else(Error::interrupted)??;
        let gist = Reply {
            text: reply.text.clone(),
            cut_short: reply.cut_short,
            filtered: reply.filtered,
            ..Reply::calling(reply.calls.clone())
        };
        if gist.cut_short && (!gist.calls.is_empty() || self.job.options.schema.is_some()) {
            worker.notice("warning", "the provider cut this reply short, at its limit on output or by a filter");
        }
        self.push(Message::Assistant(reply));
        Ok(gist)
    }

    /// Where no front end begins a turn for a message that came with the answer, this turn goes on.
    fn go_on_for_wake(&mut self) -> Result<bool> {
        let background = &self.worker.shared.background;
        let due = (self.worker.id.parent.is_none() && !background.begins_turns()).then(|| background.take_due());
        due.flatten().map_or(Ok(false), |wake| self.push_wake(wake).map(|()| true))
    }

    fn push_wake(&mut self, Wake { source, text, .. }: Wake) -> Result<()> {
        self.push(Message::user(self.words("wake_message", json!({ "source": source, "text": text }))?));
        self.worker.emit(EventKind::Wake { source, text });
        Ok(())
    }

    /// Runs `on_start`, and records the turn with its first message.
    async fn begin(&mut self, max_steps: u32) -> Result<Preamble> {
        let (worker, job) = (self.worker, self.job);
        let today = jiff::Timestamp::now().strftime("%Y-%m-%d").to_string();
        let date = self.history.first_date.clone().unwrap_or_else(|| today.clone());
        let (mut model, mut task) = (job.model.clone(), job.task.clone());
        let mut preamble = Preamble::new(worker, &*model, &date, self.history, max_steps)?;
        if worker.has_hook(Hook::Start) && !worker.id.cancel.is_cancelled() {
            let is_first = self.history.prompts().len() == usize::from(job.resumed_steps.is_some());
            let resumed = !worker.memory.get::<HasStarted>().0.swap(true, Relaxed) && !is_first;
            let facts = json!({
                "task": task, "system": preamble.system, "model": model.name(),
                "first": is_first, "resumed": resumed, "saved": worker.is_saved(),
            });
            let seen = self.fire(Hook::Start, facts).await?;
            let own_system = seen.text("system").filter(|system| *system != preamble.system);
            if let Some(other) = seen.text("model").filter(|name| *name != model.name()) {
                model = worker.runtime().model(Some(other)).map_err(set_by_hook)?;
                *worker.model.lock() = Some(model.clone());
                preamble = Preamble::new(worker, &*model, &date, self.history, max_steps)?;
            }
            let keys = &worker.runtime().config.keys;
            own_system.into_iter().for_each(|system| preamble.system = keys.mask(system).into());
            task = keys.mask(seen.text("task").unwrap_or_default()).into();
            if task.trim().is_empty() {
                return Err(
                    Error::failed("`on_start` left the task empty").help("to refuse a run, return `deny(reason)`")
                );
            }
        }
        if self.history.last_date().is_some_and(|told| told != today) {
            task = format!("{task}\n\n{}", self.words("new_date", json!({ "date": today }))?);
        }
        if let Some(schema) = &job.options.schema {
            task = self.words("structured_task", json!({ "task": task, "schema": schema.json.to_string() }))?;
        }
        if self.history.cache_key.is_empty() {
            self.history.cache_key = worker.id.run.clone();
        }
        if job.resumed_steps.is_some() {
            return Ok(preamble);
        }
        let (agent, prompt) = (worker.agent.name.clone(), (task != job.task).then(|| job.task.clone()));
        let (model_name, mode) = (model.name().to_owned(), Some(worker.mode()));
        worker.record(self.history, Record::Turn { agent, model: model_name, date: Some(today), prompt, mode });
        self.push(Message::User { text: task, images: job.options.images.clone() });
        Ok(preamble)
    }

    /// Puts an answer in the result. Gives the ways in which it does not fit the schema.
    fn take_answer(&mut self, text: String) -> Vec<String> {
        let data = self.job.options.schema.as_ref().map_or(Ok(Value::Null), |schema| schema.read(&text));
        (self.result.text, self.result.data) = (text, data.clone().unwrap_or_default());
        data.err().unwrap_or_default()
    }

    /// The message that sends the model back to work, from the schema or from `on_stop`.
    async fn objection(&mut self, misfits: Vec<String>) -> Result<Option<String>> {
        let (worker, limits) = (self.worker, &self.worker.runtime().config.limits);
        if !misfits.is_empty() {
            self.corrections += 1;
            if self.corrections > limits.schema_retries {
                return Err(Error::failed(format!("the answer does not fit the schema: {}", misfits.join("; "))));
            }
            worker.notice("info", "the answer does not fit the schema, so the model is asked again");
            return self.words("invalid_answer", json!({ "errors": misfits })).map(Some);
        }
        if !worker.has_hook(Hook::Stop) {
            return Ok(None);
        }
        let RunResult { text, data, steps, model, .. } = &self.result;
        let facts = json!({
            "task": self.job.task, "text": text, "data": data, "steps": steps, "model": model, "rounds": self.rounds,
        });
        let seen = self.fire(Hook::Stop, facts).await?;
        let messages: Vec<&str> = seen.texts().collect();
        if messages.is_empty() {
            return Ok(None);
        }
        let whole = messages.join("\n\n");
        let masked = worker.runtime().config.keys.mask(&whole);
        let message = cap(&masked, limits.result_lines.get(), limits.result_bytes.get(), 0).into_owned();
        let reason = shorten(first_line(&message), 200);
        if self.rounds >= limits.stop_rounds {
            let limit =
                format!("`on_stop` still objects after {} rounds (stop_rounds under [limits]): {reason}", self.rounds);
            return Err(Error::limit(StopReason::Hook, limit));
        }
        self.rounds += 1;
        worker.notice("info", &format!("back to work: {reason}"));
        Ok(Some(message))
    }

    /// Fires a hook that may set the conversation's mode.
    async fn fire(&self, hook: Hook, mut facts: Value) -> Result<HookData> {
        let (worker, before) = (self.worker, self.worker.mode());
        facts["mode"] = before.as_str().into();
        let seen = worker.fire(hook, HookData::of(facts)).await?;
        if let Some(mode) = seen.text("mode").filter(|mode| *mode != before) {
            worker.runtime().set_mode(&worker.shared.controls, mode).map_err(set_by_hook)?;
        }
        Ok(seen)
    }

    fn words(&self, function: &str, facts: Value) -> Result<String> {
        Ok(plain(&self.worker.runtime().hooks.ask("context", function, facts)?))
    }

    fn push(&mut self, message: Message) {
        self.worker.record(self.history, Record::Message(message));
    }
}
