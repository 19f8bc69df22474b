//! Decides whether a tool call may run: look up, `on_call`, deny rules, then the policy, the mode and each `on_tool`.
//!
//! Rules and scripts judge the call as it will run, after every change to it, and nothing overrides a denial.

use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::records::transcript::Record;
use crate::runtime::hooks::{Hook, HookData, Ruling};
use crate::runtime::traits::Restriction;
use crate::runtime::worker::Worker;
use crate::types::text::random_id;
use crate::types::{
    Arguments, Confinable, Confinement, Decision, Entry, Error, ErrorKind, Gate, Result, Target, ToolCall, ToolRequest,
    ToolSet,
};

/// How deep tools may call tools.
const MAX_NESTING: usize = 8;
/// How the error starts when a rule or a script has decided against a call.
pub const DENIED: &str = "denied: ";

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
    /// The command for which the call that makes this one was approved.
    pub approved_command: Option<String>,
    pub is_optional: bool,
}

impl Call {
    pub fn new(name: &str, args: Arguments, cancel: CancellationToken) -> Self {
        let id = format!("call_{}", random_id());
        Self {
            id,
            name: name.into(),
            args,
            cancel,
            nesting: 0,
            by_model: false,
            typed: false,
            malformed: None,
            approved_command: None,
            is_optional: false,
        }
    }

    pub fn by_model(call: &ToolCall, cancel: CancellationToken) -> Self {
        let (id, malformed) = (call.id.clone(), call.malformed.clone());
        Self { id, malformed, by_model: true, ..Self::new(&call.name, call.args.clone(), cancel) }
    }
}

pub struct Verdict {
    pub entry: Entry,
    pub request: ToolRequest,
    /// For a call that changes several files or places, each change as a request of its own.
    pub parts: Vec<ToolRequest>,
    pub needs_approval: bool,
    pub confinement: Option<Confinement>,
}

/// Judges a call, and leaves in it the arguments that it would run with.
pub async fn judge(worker: &Worker, call: &mut Call) -> Result<Verdict> {
    let entry = look_up(worker, call)?;
    let judge = Judge { worker, entry: &entry, id: &call.id };
    let mut request = judge.bind(&mut call.args)?;
    let mut asked_by = None;
    if worker.has_hook(Hook::Call) {
        let mut seen = judge.on_call(&request).await?;
        asked_by = seen.decided(Decision::Confirm).then(|| seen.answered_by.clone());
        if let Some(Value::Object(args)) = seen.fields.remove("args") {
            call.args = args;
        }
        request = judge.bind(&mut call.args)?;
    }
    let parts = judge.parts_of(&request);

    // Rules are written for one change of one file, so the parts decide. A hook can still name the whole call.
    if parts.iter().any(|part| part.tool != request.tool) {
        let whole = judge.decide(&ToolRequest { path: None, ..request.clone() })?;
        asked_by = asked_by.or(whole.asks.then_some(whole.by));
        // So that an `on_call` which refuses or rewrites an edit cannot be passed by a patch.
        for part in parts.iter().filter(|_| worker.has_hook(Hook::Call)) {
            let seen = judge.on_call(part).await?;
            asked_by = asked_by.or(seen.decided(Decision::Confirm).then_some(seen.answered_by.clone()));
            if seen.fields.get("args") != Some(&json!(part.args)) {
                let (path, tool) = (part.path.as_deref().unwrap_or_default(), &part.tool);
                return Err(
                    judge.deny(&seen.answered_by, &format!("a hook rewrites changes to {path}, so use {tool} for it"))
                );
            }
        }
    }
    let mut strictest = judge.decide(parts.first().unwrap_or(&request))?;
    for part in parts.iter().skip(1) {
        let ruling = judge.decide(part)?;
        asked_by = asked_by.or(strictest.asks.then(|| strictest.by.clone()));
        if ruling.decision != Decision::Allow || (ruling.asks && strictest.decision == Decision::Allow) {
            strictest = ruling;
        } else if ruling.asks {
            asked_by = Some(ruling.by);
        }
    }
    if let Some(by) = asked_by {
        strictest = Ruling { asks: true, by, ..strictest };
    }
    request.must_ask = strictest.asks;
    let (needs_approval, confinement) = judge.settle(&request, strictest)?;
    Ok(Verdict { entry, request, parts, needs_approval, confinement })
}

fn look_up(worker: &Worker, call: &Call) -> Result<Entry> {
    let entry = worker.tools.iter().find(|entry| entry.is_called(&call.name));
    let entry = entry.ok_or_else(|| Error::unknown("tool", &call.name, worker.tools.iter().map(Entry::name)))?;
    if let Some(cause) = &call.malformed {
        return Err(Error::failed(format!(
            "the call was not run, since its arguments are cut off or malformed: {cause}"
        )));
    }
    if call.nesting > MAX_NESTING {
        return Err(Error::failed(format!("tools may call tools at most {MAX_NESTING} deep")));
    }
    Ok(entry.clone())
}

/// Makes the decisions on one call, and writes each into the transcript.
pub struct Judge<'a> {
    pub worker: &'a Worker,
    pub entry: &'a Entry,
    pub id: &'a str,
}

impl Judge<'_> {
    /// Checks the arguments, and describes the call as rules and scripts see it.
    fn bind(&self, args: &mut Arguments) -> Result<ToolRequest> {
        let (worker, tool) = (self.worker, &self.entry.tool);
        let (contract, place) = (tool.contract(), &worker.shared.place);
        worker.runtime().toolbox.normalize(contract, args);
        tool.check(args)?;
        let request = ToolRequest {
            tool: contract.name.clone(),
            args: args.clone(),
            gate: contract.gate,
            tag: contract.tag,
            effects: tool.effects(args, place)?,
            agent: worker.agent.name.clone(),
            mode: worker.mode(),
            interactive: worker.shared.controls.has_approver(),
            read_only: worker.agent.tools == ToolSet::ReadOnly,
            subagent: worker.id.parent.is_some(),
            root: place.root.to_string_lossy().into(),
            cwd: place.cwd.to_string_lossy().into(),
            usage: worker.spent().usage(),
            cost: worker.spent().cost(),
            ..ToolRequest::default()
        };
        Ok(match request.effects.writes.clone() {
            Some(target) => self.writing_to(target, request),
            None => request,
        })
    }

    fn parts_of(&self, request: &ToolRequest) -> Vec<ToolRequest> {
        let mut parts = Vec::new();
        let plain = || ToolRequest { args: Arguments::new(), effects: Default::default(), ..request.clone() };
        let plain = std::cell::LazyCell::new(plain);
        for part in &request.effects.parts {
            let (tool, args, gate) = (part.tool.into(), part.args.clone(), self.entry.tool.contract().gate);
            parts.push(self.writing_to(part.target.clone(), ToolRequest { tool, args, gate, ..plain.clone() }));
        }
        parts
    }

    fn writing_to(&self, target: Target, mut request: ToolRequest) -> ToolRequest {
        let path = target.path.strip_prefix(&self.worker.shared.place.root).unwrap_or(&target.path);
        request.path = Some(path.to_string_lossy().into());
        request.aliases.clone_from(&target.aliases);
        if target.is_scratch {
            request.gate = Gate::None;
        }
        request.effects.writes = Some(target);
        request
    }

    async fn on_call(&self, request: &ToolRequest) -> Result<HookData> {
        let seen = self.worker.consult(Hook::Call, HookData::of(json!(request))).await;
        let seen = seen.map_err(|fault| self.on_fault(fault))?;
        match seen.denial() {
            Some(reason) => Err(self.deny(&seen.answered_by, reason)),
            None => Ok(seen),
        }
    }

    /// Asks the user's rules, and then the scripts. A denial and a script's fault are both errors.
    pub fn decide(&self, request: &ToolRequest) -> Result<Ruling> {
        let (worker, runtime) = (self.worker, self.worker.runtime());
        let asking_rule = match runtime.toolbox.restriction(self.entry, request) {
            Some(Restriction::Deny(reason)) => return Err(self.deny(&format!("rule: {reason}"), &reason)),
            Some(Restriction::Ask(rule)) => Some(rule),
            None => None,
        };
        let ruling = runtime.hooks.decide(request, worker.hook_context(Hook::Tool, worker.id.cancel.clone()));
        if request.was_assigned.swap(false, std::sync::atomic::Ordering::Relaxed) {
            let advice = "a change to `request.args` in `on_tool` has no effect; make it in an extension's `on_call`";
            worker.notice("warning", advice);
        }
        match (ruling, asking_rule) {
            (Ok(Ruling { decision: Decision::Deny(reason), by, .. }), _) => Err(self.deny(&by, &reason)),
            (Ok(ruling), Some(rule)) => Ok(Ruling { asks: true, by: format!("rule: {rule}").into(), ..ruling }),
            (Ok(ruling), None) => Ok(ruling),
            (Err(fault), _) => {
                self.record("deny", &format!("a fault in {}", fault.place()));
                worker.notice("error", &fault.to_string());
                Err(Error::failed(format!("denied, since the policy failed: {fault}")))
            }
        }
    }

    /// Whether a call needs approval under a ruling, and what it is then held to.
    pub fn settle(&self, request: &ToolRequest, ruling: Ruling) -> Result<(bool, Option<Confinement>)> {
        let Ruling { decision, asks, by } = ruling;
        let (toolbox, place) = (&self.worker.runtime().toolbox, &self.worker.shared.place);
        let (needs_approval, confinement) = match (decision, request.effects.confinable) {
            (Decision::Confine(_), Confinable::No)
            | (Decision::Confine(Confinement::ReadOnly), Confinable::Sandbox) => {
                return Err(self.deny(&by, &format!("{} cannot be confined", request.tool)));
            }
            (Decision::Confine(confinement), _)
                if self.entry.is_built_in() && toolbox.can_confine(&confinement, place) =>
            {
                (asks, Some(confinement))
            }
            // There is no sandbox, or an extension has replaced the shell. So it asks, if it may run unconfined at all.
            (Decision::Confine(_), _) => {
                self.decide(&ToolRequest { blocked: true, ..request.clone() }).map(|_| (true, None))?
            }
            (Decision::Allow, _) => (asks, None),
            _ => (true, None),
        };
        // Whatever the policy said, a read-only agent's shell is read-only.
        let confinement = if request.read_only { Some(Confinement::ReadOnly) } else { confinement };
        let is_confined = confinement.is_some() && request.effects.confinable != Confinable::No;
        self.record(
            if needs_approval {
                "confirm"
            } else if is_confined {
                "confine"
            } else {
                "allow"
            },
            &by,
        );
        Ok((needs_approval, confinement))
    }

    pub fn deny(&self, by: &str, reason: &str) -> Error {
        self.record("deny", by);
        Error::failed(format!("{DENIED}{reason}"))
    }

    pub fn on_fault(&self, fault: Error) -> Error {
        if fault.kind() == ErrorKind::Script {
            self.record("deny", &format!("a fault in {}", fault.place()));
        }
        as_denial(self.worker, fault)
    }

    pub fn record(&self, decision: &str, by: &str) {
        let (call, tool) = (self.id.into(), self.entry.name().into());
        self.worker.write(&Record::Decision { call, tool, decision: decision.into(), by: by.into() });
    }
}

/// Tells the user of a script's fault, and words it as the denial that it causes. Other errors stay as they are.
pub fn as_denial(worker: &Worker, error: Error) -> Error {
    if error.kind() != ErrorKind::Script {
        return error;
    }
    worker.notice("error", &error.to_string());
    Error::failed(format!("denied, since a hook failed: {error}"))
}
