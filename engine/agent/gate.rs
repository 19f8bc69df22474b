//! The one path of a tool call: look up, bind, policy, approval, run, cap, report.
//!
//! Every call passes through here, whoever makes it, so tools know nothing about approval.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use futures::FutureExt;
use tokio_util::sync::CancellationToken;

use super::worker::Worker;
use crate::sandbox::confinement_status;
use crate::tools::Entry;
use crate::types::text::random_id;
use crate::types::{
    Approval, ApprovalRequest, Arguments, Caller, Decision, Error, ErrorKind, EventKind, Output, Result, ToolCall,
    ToolContext, ToolRequest, ToolSet,
};

/// How deep tools may call tools.
const DEEPEST_NESTING: usize = 8;

pub struct Call {
    pub id: String,
    pub name: String,
    pub args: Arguments,
    pub cancel: CancellationToken,
    pub nesting: usize,
    /// A model made it, so `on_result` sees its output.
    pub by_model: bool,
    /// The user typed it, which is its approval.
    pub typed: bool,
    pub malformed: Option<String>,
}

impl Call {
    pub fn new(name: &str, args: Arguments, cancel: CancellationToken) -> Self {
        let id = format!("call_{}", random_id());
        Self { id, name: name.into(), args, cancel, nesting: 0, by_model: false, typed: false, malformed: None }
    }

    pub fn by_model(call: &ToolCall, cancel: CancellationToken) -> Self {
        let (id, malformed) = (call.id.clone(), call.malformed.clone());
        Self { id, malformed, by_model: true, ..Self::new(&call.name, call.args.clone(), cancel) }
    }
}

/// A call that the policy has judged, or that failed before it got that far.
pub struct Admitted {
    worker: Arc<Worker>,
    call: Call,
    context: ToolContext,
    verdict: Result<Verdict>,
}

struct Verdict {
    entry: Entry,
    request: ToolRequest,
    needs_approval: bool,
    confined: bool,
}

/// Judges a call. Nothing runs and nobody is asked until [`Admitted::run`].
pub fn admit(worker: &Arc<Worker>, mut call: Call) -> Admitted {
    if let Some(entry) = worker.tools.iter().find(|entry| entry.is_called(&call.name)) {
        entry.normalize(&mut call.args);
    }
    let context = ToolContext {
        caller: worker.clone(),
        cancel: call.cancel.child_token(),
        confined: true,
        nesting: call.nesting,
        by_model: call.by_model,
        on_output: Arc::new(|_| {}),
    };
    let verdict = judge(worker, &call, &context);
    Admitted { worker: worker.clone(), call, context, verdict }
}

fn judge(worker: &Worker, call: &Call, context: &ToolContext) -> Result<Verdict> {
    let entry = worker.tools.iter().find(|entry| entry.is_called(&call.name));
    let entry = entry.ok_or_else(|| Error::unknown("tool", &call.name, worker.tools.iter().map(Entry::name)))?.clone();
    if let Some(cause) = &call.malformed {
        return Err(Error::failed(format!(
            "the call was not run, since its arguments are cut off or malformed: {cause}"
        )));
    }
    if call.nesting > DEEPEST_NESTING {
        return Err(Error::failed(format!("tools may call tools at most {DEEPEST_NESTING} deep")));
    }
    entry.tool.check(&call.args)?;
    let target = entry.tool.target(&call.args, context)?;
    let (runtime, contract) = (worker.runtime(), entry.tool.contract());
    let interactive = runtime.controls.read().user.as_ref().is_some_and(|user| user.is_person());
    let request = ToolRequest {
        tool: contract.name.clone(),
        args: call.args.clone(),
        gate: contract.gate,
        tag: contract.tag,
        agent: worker.agent.name.clone(),
        mode: runtime.mode(),
        interactive,
        read_only: worker.agent.tools == ToolSet::ReadOnly,
        blocked: false,
        path: target.map(|path| path.strip_prefix(&worker.place().root).unwrap_or(&path).to_string_lossy().into()),
    };
    let mut decision = decide(worker, &request)?;
    for (at, part) in entry.parts(&call.args, context)?.into_iter().enumerate() {
        let path = Some(part.path.strip_prefix(&worker.place().root).unwrap_or(&part.path).to_string_lossy().into());
        let of_part =
            decide(worker, &ToolRequest { tool: part.tool.into(), args: part.args, path, ..request.clone() })?;
        if at == 0 || of_part != Decision::Allow {
            decision = of_part;
        }
    }
    let (needs_approval, confined) = match decision {
        Decision::Confine if !is_shell(&entry) => return Err(Error::failed("denied: only run_shell can be confined")),
        Decision::Confine if confinement_status().is_ok() => (false, true),
        Decision::Allow => (false, false),
        _ => (true, false),
    };
    // Whatever the policy said, a read-only agent's shell is confined.
    let confined = confined || request.read_only;
    Ok(Verdict { entry, request, needs_approval, confined })
}

/// Asks the policy. A denial and a fault in the policy are both errors.
fn decide(worker: &Worker, request: &ToolRequest) -> Result<Decision> {
    match worker.runtime().policy.on_tool(request) {
        Ok(Decision::Deny(reason)) => Err(Error::failed(format!("denied: {reason}"))),
        Ok(decision) => Ok(decision),
        Err(fault) => Err(policy_failed(worker, &fault)),
    }
}

pub fn policy_failed(worker: &Worker, fault: &Error) -> Error {
    worker.notice("error", &fault.to_string());
    Error::failed(format!("denied, since the policy failed: {fault}"))
}

fn is_shell(entry: &Entry) -> bool {
    entry.is_built_in() && entry.name() == "run_shell"
}

impl Admitted {
    /// Whether it may run beside the calls around it.
    pub fn only_reads(&self) -> bool {
        self.verdict.as_ref().map_or(true, |verdict| verdict.confined || verdict.entry.tool.runs_alongside())
    }

    /// Runs the call, and reports it and its one result. The text of either outcome is masked and capped.
    pub async fn run(self) -> Result<Output> {
        let Self { worker, call, .. } = &self;
        let keys = &worker.runtime().config.keys;
        let tool = self.verdict.as_ref().map_or(&call.name, |verdict| &verdict.request.tool).clone();
        let mut args = call.args.clone();
        args.values_mut().for_each(|value| keys.mask_value(value));
        worker.emit(EventKind::ToolCall { id: call.id.clone(), tool: tool.clone(), args });
        let outcome = match &self.verdict {
            Ok(verdict) => self.finish(verdict, self.attempt_until_cancelled(verdict).await),
            Err(error) => self.trim(Err(error.clone()), None),
        };
        let (text, diff) = match &outcome {
            Ok(output) => (output.text.clone(), output.diff.clone()),
            Err(error) => (format!("ERROR: {error}"), None),
        };
        worker.emit(EventKind::ToolResult { id: call.id.clone(), tool, text, is_error: outcome.is_err(), diff });
        outcome
    }

    async fn attempt_until_cancelled(&self, verdict: &Verdict) -> Result<Output> {
        // Work on other threads learns from this that its result is no longer wanted.
        let _ends_with_call = self.context.cancel.drop_guard_ref();
        let attempt = AssertUnwindSafe(self.attempt(verdict)).catch_unwind();
        let outcome = match verdict.entry.name() {
            _ if self.call.cancel.is_cancelled() => None,
            // A subagent stops by itself, after giving its own calls their results.
            "run_agent" if !verdict.needs_approval => Some(attempt.await),
            _ => self.call.cancel.run_until_cancelled(attempt).await,
        };
        outcome.ok_or_else(Error::interrupted)?.unwrap_or_else(|_| Err(Error::failed("the tool panicked")))
    }

    async fn attempt(&self, verdict: &Verdict) -> Result<Output> {
        let Verdict { entry, request, confined, .. } = verdict;
        let call = async |confined| {
            entry.tool.call(request.args.clone(), &ToolContext { confined, ..self.context.clone() }).await
        };
        if verdict.needs_approval {
            self.approve(entry, request).await?;
        }
        let mut output = call(*confined).await?;
        if !output.was_refused || request.read_only {
            return Ok(output);
        }
        let _in_order = self.worker.shared.escalation.lock().await;
        let request = ToolRequest { blocked: true, ..request.clone() };
        let permitted = match decide(&self.worker, &request) {
            Ok(Decision::Confine) => return Ok(output),
            Ok(Decision::Confirm) => self.approve(entry, &request).await,
            other => other.map(drop),
        };
        match permitted {
            Ok(()) => call(false).await,
            Err(refusal) => {
                output.text += &format!("\n[Not run again unconfined: {refusal}]");
                Ok(output)
            }
        }
    }

    async fn approve(&self, entry: &Entry, request: &ToolRequest) -> Result<()> {
        if self.call.typed {
            return Ok(());
        }
        let worker = &self.worker;
        let report = |outcome| {
            worker.emit(EventKind::Approval { id: self.call.id.clone(), tool: request.tool.clone(), outcome })
        };
        let user = worker.runtime().controls.read().user.clone();
        let Some(user) = user else {
            worker.shared.blocked.store(true, Relaxed);
            report("unanswered");
            let remedy = "pass --yes, or add a rule under [permissions] in config.toml";
            let refusal = format!(
                "{} needs approval, and nobody is here to give it. To allow it, the user can {remedy}",
                request.tool
            );
            return Err(Error::new(ErrorKind::Blocked, refusal));
        };
        let ToolRequest { agent, tool, args, path, blocked, .. } = request.clone();
        let diff =
            entry.tool.preview(&args, &self.context)?.map(|diff| worker.runtime().config.keys.mask(&diff).into());
        let (id, requester) = (self.call.id.clone(), worker.shared.requester);
        match user.approve(ApprovalRequest { id, agent, tool, args, path, diff, blocked, requester }).await {
            Approval::Allow => {
                report("approved");
                Ok(())
            }
            Approval::Decline(reason) => {
                report("declined");
                let gap = if reason.is_empty() { "" } else { ": " };
                Err(Error::failed(format!("the user declined this call{gap}{reason}")))
            }
        }
    }

    fn finish(&self, verdict: &Verdict, outcome: Result<Output>) -> Result<Output> {
        let lines = verdict.entry.tool.contract().cap;
        let outcome = self.trim(outcome, lines);
        if !self.call.by_model || outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::Interrupted) {
            return outcome;
        }
        let seen = outcome.as_ref().map_or_else(|error| format!("ERROR: {error}"), |output| output.text.clone());
        let rewritten = match (self.worker.runtime().policy.on_result(&verdict.request, &seen), outcome) {
            (Ok(text), outcome) if text == seen => return outcome,
            (Ok(text), Ok(output)) => Ok(Output { text, ..output }),
            (Ok(text), Err(error)) => Err(Error::new(error.kind(), text.strip_prefix("ERROR: ").unwrap_or(&text))),
            (Err(fault), _) => {
                self.worker.notice("error", &fault.to_string());
                Err(Error::failed(format!("the call's result is withheld, since the policy failed: {fault}")))
            }
        };
        self.trim(rewritten, lines)
    }

    fn trim(&self, outcome: Result<Output>, lines: Option<usize>) -> Result<Output> {
        self.worker.runtime().toolbox.environment.fit(outcome, lines, &self.context)
    }
}
