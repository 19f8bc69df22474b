//! Decides whether a tool call may run: look up, bind, `on_call`, then the policy.
//!
//! The policy judges the call as it will run, after every change to it, and nothing overrides its `deny`.

use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;

use rhagent_core::text::random_id;
use rhagent_core::{
    Arguments, Confinement, Decision, Error, ErrorKind, Gate, Mode, Result, ToolCall, ToolContext, ToolRequest, ToolSet,
};
use rhagent_sandbox::confinement_status;
use rhagent_tools::{Entry, aliases_of, sandbox_problem};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::hooks::{Hook, HookData, Ruling};
use super::worker::Worker;

/// How deep tools may call tools.
const MAX_NESTING: usize = 8;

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

pub struct Verdict {
    pub entry: Entry,
    pub request: ToolRequest,
    /// For a call that changes several files or places, each change as a request of its own.
    pub parts: Vec<ToolRequest>,
    pub needs_approval: bool,
    pub confinement: Option<Confinement>,
}

/// Judges a call, and leaves in it the arguments that it would run with.
pub async fn judge(worker: &Worker, call: &mut Call, context: &ToolContext) -> Result<Verdict> {
    let entry = worker.tools.iter().find(|entry| entry.is_called(&call.name));
    let entry = entry.ok_or_else(|| Error::unknown("tool", &call.name, worker.tools.iter().map(Entry::name)))?.clone();
    if let Some(rule) = worker.runtime().config.settings.permissions.deny_tools.iter().find(|rule| entry.fits(rule)) {
        return Err(Error::failed(format!("denied: deny_tools forbids \"{rule}\"")));
    }
    if let Some(cause) = &call.malformed {
        return Err(Error::failed(format!(
            "the call was not run, since its arguments are cut off or malformed: {cause}"
        )));
    }
    if call.nesting > MAX_NESTING {
        return Err(Error::failed(format!("tools may call tools at most {MAX_NESTING} deep")));
    }
    let mut request = bind(worker, &entry, &mut call.args, context)?;
    let mut asks = false;
    if worker.has_hook(Hook::Call) {
        let mut seen = on_call(worker, &request).await?;
        asks = seen.decided(Decision::Confirm);
        if let Some(Value::Object(args)) = seen.fields.remove("args") {
            call.args = args;
        }
        request = bind(worker, &entry, &mut call.args, context)?;
    }

    let parts = entry.parts(&call.args, context)?.into_iter();
    let parts: Vec<ToolRequest> = parts
        .map(|part| {
            writing_to(
                worker,
                &part.path,
                ToolRequest {
                    tool: part.tool.into(),
                    args: part.args,
                    gate: entry.tool.contract().gate,
                    ..request.clone()
                },
            )
        })
        .collect();
    // Rules are written for one change of one file, so the parts decide. A hook can still name the patch itself.
    if !parts.is_empty() && entry.name() == "apply_patch" {
        asks |= decide(worker, &ToolRequest { path: None, ..request.clone() })?.asks;
        // So that an `on_call` which refuses or rewrites an edit cannot be passed by a patch.
        for part in parts.iter().filter(|_| worker.has_hook(Hook::Call)) {
            let seen = on_call(worker, part).await?;
            asks |= seen.decided(Decision::Confirm);
            if seen.fields.get("args") != Some(&json!(part.args)) {
                let (path, tool) = (part.path.as_deref().unwrap_or_default(), &part.tool);
                return Err(Error::failed(format!("denied: a hook rewrites changes to {path}, so use {tool} for it")));
            }
        }
    }
    let mut decision = Decision::Allow;
    for judged in if parts.is_empty() { std::slice::from_ref(&request) } else { &parts } {
        let ruling = decide(worker, judged)?;
        asks |= ruling.asks;
        if ruling.decision != Decision::Allow {
            decision = ruling.decision;
        }
    }
    let (needs_approval, confinement) = interpret(worker, &entry, &request, Ruling { decision, asks })?;
    Ok(Verdict { entry, request, parts, needs_approval, confinement })
}

/// Whether a call needs approval under a ruling, and what it is then held to.
pub fn interpret(
    worker: &Worker,
    entry: &Entry,
    request: &ToolRequest,
    Ruling { decision, asks }: Ruling,
) -> Result<(bool, Option<Confinement>)> {
    let can_be_confined = |confinement: &Confinement| {
        entry.name() == "run_shell"
            || (["start_process", "send_input"].contains(&entry.name()) && *confinement != Confinement::ReadOnly)
    };
    let (needs_approval, confinement) = match decision {
        Decision::Confine(confinement) if !can_be_confined(&confinement) => {
            return Err(Error::failed("denied: only run_shell can be confined"));
        }
        Decision::Confine(confinement) if entry.is_built_in() && confinement_status().is_ok() => {
            (asks, Some(confinement))
        }
        // There is no sandbox, or an extension has replaced the shell. So it asks, if it may run unconfined at all.
        Decision::Confine(_) => {
            decide(worker, &ToolRequest { blocked: true, ..request.clone() }).map(|_| (true, None))?
        }
        Decision::Allow => (asks, None),
        _ => (true, None),
    };
    // Whatever the policy said, a read-only agent's shell is read-only.
    Ok((needs_approval, if request.read_only { Some(Confinement::ReadOnly) } else { confinement }))
}

async fn on_call(worker: &Worker, request: &ToolRequest) -> Result<HookData> {
    worker.fire(Hook::Call, HookData::of(json!(request))).await.map_err(|error| as_denial(worker, error))
}

/// Checks the arguments, and describes the call as scripts see it.
fn bind(worker: &Worker, entry: &Entry, args: &mut Arguments, context: &ToolContext) -> Result<ToolRequest> {
    entry.normalize(args);
    entry.tool.check(args)?;
    let (contract, place) = (entry.tool.contract(), &worker.shared.place);
    let request = ToolRequest {
        tool: contract.name.clone(),
        args: args.clone(),
        gate: contract.gate,
        tag: contract.tag,
        agent: worker.agent.name.clone(),
        mode: worker.mode(),
        interactive: worker.shared.controls.has_approver(),
        read_only: worker.agent.tools == ToolSet::ReadOnly,
        blocked: false,
        path: None,
        aliases: Vec::new(),
        subagent: worker.id.parent.is_some(),
        root: place.root.to_string_lossy().into(),
        cwd: place.cwd.to_string_lossy().into(),
        usage: worker.spent().usage(),
        cost: worker.spent().cost(),
        was_assigned: Default::default(),
    };
    Ok(entry.tool.target(args, context)?.into_iter().fold(request, |request, path| writing_to(worker, &path, request)))
}

/// Names the file that a call writes. One in the scratch folder needs no approval.
fn writing_to(worker: &Worker, real: &Path, request: ToolRequest) -> ToolRequest {
    let gate = if worker.runtime().toolbox.environment.is_scratch(real) { Gate::None } else { request.gate };
    let path = real.strip_prefix(&worker.shared.place.root).unwrap_or(real).to_string_lossy().into();
    ToolRequest { path: Some(path), aliases: aliases_of(real, &worker.shared.place.root), gate, ..request }
}

/// Asks the policy, the mode and each `on_tool`. A denial and a fault in any of them are both errors.
pub fn decide(worker: &Worker, request: &ToolRequest) -> Result<Ruling> {
    let wants_sandbox = |ruling: &Ruling| matches!(ruling.decision, Decision::Confine(Confinement::Sandbox(_)));
    let ruling = ask_scripts(worker, request)?;
    let Some(why) = wants_sandbox(&ruling).then(|| sandbox_problem(&worker.shared.place.root)).flatten() else {
        return Ok(ruling);
    };
    if !worker.shared.memory.get::<ToldOfNoSandbox>().0.swap(true, Relaxed) {
        worker.notice("warning", &format!("there is no sandbox here, so commands ask as in auto-edit: {why}"));
    }
    let instead = ask_scripts(worker, &ToolRequest { mode: Mode::AutoEdit.name().into(), ..request.clone() })?;
    let decision = if wants_sandbox(&instead) { Decision::Confirm } else { instead.decision };
    Ok(Ruling { decision, asks: ruling.asks || instead.asks })
}

#[derive(Default)]
struct ToldOfNoSandbox(std::sync::atomic::AtomicBool);

fn ask_scripts(worker: &Worker, request: &ToolRequest) -> Result<Ruling> {
    let runtime = worker.runtime();
    let ruling = runtime.policy.on_tool(request).and_then(|decision| match decision {
        Decision::Deny(_) => Ok(Ruling { decision, asks: false }),
        _ => runtime.hooks.decide(request, decision, &|| worker.hook_context(Hook::Tool, worker.id.cancel.clone())),
    });
    if request.was_assigned.swap(false, Relaxed) {
        worker.notice(
            "warning",
            "a change to `request.args` in `on_tool` has no effect; make it in an extension's `on_call`",
        );
    }
    match ruling {
        Ok(Ruling { decision: Decision::Deny(reason), .. }) => Err(Error::failed(format!("denied: {reason}"))),
        Ok(ruling) => Ok(ruling),
        Err(fault) => {
            worker.notice("error", &fault.to_string());
            Err(Error::failed(format!("denied, since the policy failed: {fault}")))
        }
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
