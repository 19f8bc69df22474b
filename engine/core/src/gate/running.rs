//! Takes a judged call through approval, its run, `on_result` and the cap, and reports its one result.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use parking_lot::Mutex;
use serde_json::json;

use super::approval;
use super::live::LiveOutput;
use super::order::Position;
use super::verdict::{self, Call, Judge, Verdict};
use crate::runtime::hooks::{Hook, HookData};
use crate::runtime::traits::Watch;
use crate::runtime::worker::Worker;
use crate::types::{Confinement, Error, ErrorKind, EventKind, Output, Result, ToolContext, ToolRequest};

/// How often a running command's output is passed on.
const OUTPUT_INTERVAL: Duration = Duration::from_millis(100);

/// A call that has been judged, or that failed before it got that far.
pub struct Admitted {
    worker: Arc<Worker>,
    call: Call,
    context: ToolContext,
    verdict: Result<Verdict>,
    live: Arc<Mutex<LiveOutput>>,
    watch: Mutex<Option<Watch>>,
}

/// Judges a call. The tool does not run and nobody is asked until [`Admitted::run`].
pub async fn admit(worker: &Arc<Worker>, mut call: Call) -> Admitted {
    let live = Arc::new(Mutex::new(LiveOutput::default()));
    let (output, config) = (live.clone(), worker.runtime().config.clone());
    let context = ToolContext {
        caller: worker.clone(),
        id: call.id.as_str().into(),
        tool: call.name.clone(),
        approved_command: call.approved_command.clone(),
        is_optional: call.is_optional,
        cancel: call.cancel.child_token(),
        confinement: Some(Confinement::ReadOnly),
        nesting: call.nesting,
        by_model: call.by_model,
        on_output: Arc::new(move |bytes| output.lock().push(bytes, &config.keys)),
    };
    let verdict = verdict::judge(worker, &mut call).await;
    Admitted { worker: worker.clone(), call, context, verdict, live, watch: Mutex::default() }
}

impl Admitted {
    /// Whether it may run beside the calls around it.
    pub fn only_reads(&self) -> bool {
        self.verdict.as_ref().map_or(true, |verdict| is_read_only(verdict) || verdict.entry.tool.runs_alongside())
    }

    /// Whether it starts read-only, and could be run again with more rights.
    pub fn may_escalate(&self) -> bool {
        self.verdict.as_ref().is_ok_and(|verdict| is_read_only(verdict) && !verdict.request.read_only)
    }

    /// Runs the call, and reports it and its one result. The text of either outcome is masked and capped.
    pub async fn run(self, mut position: Option<Position>) -> Result<Output> {
        let Self { worker, call, .. } = &self;
        let keys = &worker.runtime().config.keys;
        let tool = self.verdict.as_ref().map_or(&call.name, |verdict| &verdict.request.tool).clone();
        let mut args = call.args.clone();
        args.values_mut().for_each(|value| keys.mask_value(value));
        worker.emit(EventKind::ToolCall { id: call.id.clone(), tool: tool.clone(), args });
        let outcome = match &self.verdict {
            Ok(verdict) => self.finish(verdict, self.watch(verdict, position.as_mut()).await).await,
            Err(error) => self.fit(Err(error.clone()), None),
        };
        // Only now, so that what `on_result` does to a file, such as formatting it, counts as the call's.
        self.end_watch().await;
        let diff = outcome.as_ref().ok().and_then(|output| output.diff.clone());
        let (text, is_error) = (text_of(&outcome), outcome.is_err());
        worker.emit(EventKind::ToolResult { id: call.id.clone(), tool, text, is_error, diff });
        outcome
    }

    /// Attempts the call until it ends or is cancelled, and passes its output on meanwhile.
    async fn watch(&self, verdict: &Verdict, position: Option<&mut Position>) -> Result<Output> {
        // Work on other threads learns from this that its result is no longer wanted.
        let _ends_with_call = self.context.cancel.drop_guard_ref();
        let show = |text: Option<String>| {
            text.into_iter()
                .for_each(|text| self.worker.emit(EventKind::ToolOutput { id: self.call.id.clone(), text }));
        };
        let keep_showing = async {
            loop {
                tokio::time::sleep(OUTPUT_INTERVAL).await;
                let text = self.live.lock().take();
                show(text);
            }
        };
        // A subagent stops by itself, after giving its own calls their results.
        let stops_by_itself = verdict.request.effects.agent.is_some() && !verdict.needs_approval;
        let cancel = &self.call.cancel;
        let outcome = tokio::select! {
            biased;
            () = cancel.cancelled(), if !stops_by_itself || cancel.is_cancelled() => None,
            outcome = AssertUnwindSafe(self.attempt(verdict, position)).catch_unwind() => Some(outcome),
            never = keep_showing => never,
        };
        let rest = self.live.lock().finish();
        show(rest);
        let interrupted = || match self.live.lock().tail() {
            "" => Error::interrupted(),
            printed => Error::new(ErrorKind::Interrupted, format!("interrupted. It had printed:\n{printed}")),
        };
        outcome.ok_or_else(interrupted)?.unwrap_or_else(|_| Err(Error::failed("the tool panicked")))
    }

    async fn attempt(&self, verdict: &Verdict, mut position: Option<&mut Position>) -> Result<Output> {
        let (request, judge) = (&verdict.request, self.judge(verdict));
        let mut confinement = verdict.confinement.clone();
        if !is_read_only(verdict)
            && let Some(position) = &position
        {
            position.after_writers().await;
        }
        if verdict.needs_approval {
            self.approve(verdict, request).await?;
            confinement = self.after_approval(verdict, request)?.or(confinement);
        }
        let mut outcome = self.call(verdict, confinement.clone()).await;
        if confinement.is_none() || request.read_only {
            return outcome;
        }
        // A read-only command changes nothing, so it need not wait. It is only run again if it started too early.
        if let Some(position) = position.as_ref().filter(|_| is_read_only(verdict))
            && position.after_writers().await
        {
            outcome = self.call(verdict, confinement.clone()).await;
        }
        let mut output = outcome?;
        if !output.was_refused {
            return Ok(output);
        }
        if let Some(position) = &mut position {
            position.begin_writing().await;
        }
        let request = ToolRequest { blocked: true, mode: self.worker.mode(), ..request.clone() };
        let permitted = async {
            let (needs_approval, next) = judge.settle(&request, judge.decide(&request)?)?;
            if !needs_approval || next == confinement {
                return Ok(next);
            }
            self.end_watch().await;
            self.approve(verdict, &request).await?;
            Ok::<_, Error>(self.after_approval(verdict, &request)?.or(next))
        };
        match permitted.await {
            Ok(next) if next == confinement || next == Some(Confinement::ReadOnly) => Ok(output),
            Ok(next) => self.call(verdict, next).await,
            Err(refusal) => {
                output.text += &format!("\n[Not run again unconfined: {refusal}]");
                Ok(output)
            }
        }
    }

    async fn call(&self, verdict: &Verdict, confinement: Option<Confinement>) -> Result<Output> {
        self.end_watch().await;
        let approved_command = verdict.request.effects.command.clone().filter(|_| verdict.needs_approval);
        let context = ToolContext { confinement, approved_command, ..self.context.clone() };
        if let Some(tracker) = self.worker.shared.tracker.clone() {
            let watch = tracker.watch(&verdict.request, &context).await?;
            *self.watch.lock() = watch;
        }
        verdict.entry.tool.call(verdict.request.args.clone(), &context).await
    }

    fn judge<'a>(&'a self, verdict: &'a Verdict) -> Judge<'a> {
        Judge { worker: &self.worker, entry: &verdict.entry, id: &self.call.id }
    }

    async fn end_watch(&self) {
        let watch = self.watch.lock().take();
        if let Some(watch) = watch {
            watch.await;
        }
    }

    /// The sandbox, if the user answered by changing to a mode that has one.
    fn after_approval(&self, verdict: &Verdict, request: &ToolRequest) -> Result<Option<Confinement>> {
        let mode = self.worker.mode();
        if mode == request.mode || !verdict.parts.is_empty() {
            return Ok(None);
        }
        let request = ToolRequest { mode, blocked: true, ..request.clone() };
        let judge = self.judge(verdict);
        let (_, confinement) = judge.settle(&request, judge.decide(&request)?)?;
        Ok(confinement.filter(|confinement| *confinement != Confinement::ReadOnly))
    }

    async fn approve(&self, verdict: &Verdict, request: &ToolRequest) -> Result<()> {
        if self.call.typed { Ok(()) } else { approval::obtain(&self.judge(verdict), request, &self.context).await }
    }

    async fn finish(&self, verdict: &Verdict, outcome: Result<Output>) -> Result<Output> {
        let lines = verdict.entry.tool.contract().cap;
        let outcome = self.fit(outcome, lines);
        let is_interrupted = outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::Interrupted);
        if !self.call.by_model || (is_interrupted && self.live.lock().tail().is_empty()) {
            return outcome;
        }
        let seen = text_of(&outcome);
        let rewritten = match (self.rewrite(verdict, seen.clone(), outcome.is_err()).await, outcome) {
            (Ok(text), outcome) if text == seen => return outcome,
            (Ok(text), Ok(output)) => Ok(Output { text, ..output }),
            (Ok(text), Err(error)) => Err(Error::new(error.kind(), text.strip_prefix("ERROR: ").unwrap_or(&text))),
            (Err(_), _) if is_interrupted => Err(Error::interrupted()),
            (Err(fault), _) if fault.kind() == ErrorKind::Interrupted => {
                Err(fault.with_message("interrupted after the call had run, so its result is withheld".into()))
            }
            (Err(fault), _) => {
                self.worker.notice("error", &fault.to_string());
                Err(Error::failed(format!("the call's result is withheld, since `on_result` failed: {fault}")))
            }
        };
        self.fit(rewritten, lines)
    }

    /// The text that `on_result` leaves: the policy's, then the others'. All see each file of a patch as one edit.
    async fn rewrite(&self, verdict: &Verdict, mut text: String, is_error: bool) -> Result<String> {
        let mut requests: Vec<&ToolRequest> = verdict.parts.iter().collect();
        requests.dedup_by_key(|request| request.path.clone());
        if requests.is_empty() {
            requests = vec![&verdict.request];
        }

        for request in requests.into_iter().filter(|_| self.worker.has_hook(Hook::Result)) {
            let mut data = HookData { output: Some(text), ..HookData::of(json!(request)) };
            data.fields.insert("is_error".into(), is_error.into());
            // What an interrupted command had printed must pass the hooks too, since one may redact it.
            let seen = if self.call.cancel.is_cancelled() {
                self.worker.inform(Hook::Result, data).await.ok_or_else(Error::interrupted)
            } else {
                self.worker.fire(Hook::Result, data).await
            };
            text = seen?.output.unwrap_or_default();
        }
        Ok(text)
    }

    fn fit(&self, outcome: Result<Output>, lines: Option<usize>) -> Result<Output> {
        self.worker.runtime().toolbox.fit(outcome, lines, &self.context)
    }
}

fn is_read_only(verdict: &Verdict) -> bool {
    verdict.confinement == Some(Confinement::ReadOnly)
}

fn text_of(outcome: &Result<Output>) -> String {
    outcome.as_ref().map_or_else(|error| format!("ERROR: {error}"), |output| output.text.clone())
}
