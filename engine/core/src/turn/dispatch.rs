//! Hands a task to a subagent, which has its own prompt, its own tools and an empty history.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use serde_json::json;

use super::steps::{self, Assignment};
use crate::gate::verdict::as_denial;
use crate::records::budget::Budget;
use crate::records::history::History;
use crate::runtime::hooks::{Hook, HookData};
use crate::runtime::inbox::Inbox;
use crate::runtime::options::{MAIN, RunOptions};
use crate::runtime::traits::Workplace;
use crate::runtime::worker::{Identity, Shared, Worker};
use crate::types::text::random_id;
use crate::types::{Dispatch, Error, EventKind, Output, Result, Status, ToolContext};

pub async fn run(parent: &Worker, agent: String, task: String, context: &ToolContext) -> Result<Output> {
    let (runtime, cancel) = (parent.runtime(), context.cancel.child_token());
    let find = |name: &str| {
        let agents = runtime.agents.in_effect().filter(|agent| agent.name != MAIN);
        let found = runtime.agents.find(name).filter(|agent| agent.name != MAIN).cloned();
        found.ok_or_else(|| Error::unknown("agent", name, agents.map(|agent| agent.name.as_str())))
    };
    find(&agent)?;
    let mut job = Dispatch { agent, task, model: None, max_steps: None };
    if parent.has_hook(Hook::Dispatch) {
        let seen = parent.fire(Hook::Dispatch, HookData::of(json!(job))).await.map_err(|it| as_denial(parent, it))?;
        job = serde_json::from_value(seen.fields.into()).map_err(Error::failed)?;
    }

    let agent = find(&job.agent)?;
    let named = job.model.as_deref().or(agent.model.as_deref().filter(|model| runtime.models.is_known(model)));
    let inherited = parent.model.lock().clone().filter(|_| named.is_none());
    let model = inherited.map_or_else(|| runtime.model_under(&parent.shared.controls, named), Ok)?;

    let _slot =
        cancel.run_until_cancelled(parent.shared.subagent_slots.acquire()).await.ok_or_else(Error::interrupted)?;
    let began = Instant::now();
    let budgets = [Budget::default()].into_iter().chain(parent.id.budgets.iter().cloned()).collect();
    let id = Identity {
        run: random_id(),
        parent: Some(parent.id.run.clone()),
        call: Some(context.id.to_string()),
        budgets,
        cancel,
    };
    let (options, inbox) = (&RunOptions { max_steps: job.max_steps, ..RunOptions::new() }, &Inbox::default());
    let task = runtime.config.keys.mask(&job.task).into_owned();
    let assignment = Assignment { agent, model, task, options, inbox, note: None, resumed_steps: None };
    let own = match assignment.agent.workspace && parent.shared.place.root == runtime.config.root {
        true => Some(own_workspace(parent).await?),
        false => None,
    };
    let shared = own.as_ref().map_or(&parent.shared, |(_, shared)| shared).clone();
    let (worker, result) = steps::run(shared, id, &mut History::default(), assignment).await;
    worker.emit(EventKind::Result(result.clone()));
    let merged = match own {
        Some((workspace, shared)) if result.status != Status::Interrupted => {
            shared.delivered().await;
            if shared.blocked.load(Relaxed) {
                parent.shared.block();
            }
            workspace.merge(context.caller.clone(), parent.shared.tracker.clone(), result.status == Status::Ok).await
        }
        _ => String::new(),
    };

    let why = result.error.unwrap_or_default();
    let ending = match result.status {
        Status::Interrupted => return Err(Error::interrupted()),
        Status::Failed => return Err(Error::failed(format!("the agent `{}` failed: {why}{merged}", job.agent))),
        Status::Limit => format!("; {why}"),
        Status::Ok | Status::Blocked => String::new(),
    };
    let (steps, tokens, seconds) = (result.steps, result.usage.total(), began.elapsed().as_secs_f64());
    let plural = if steps == 1 { "" } else { "s" };
    let closing = format!("[{}: {steps} step{plural}, {tokens} tokens, {seconds:.1} s{ending}{merged}]", job.agent);
    Ok(Output::with_value(format!("{}\n\n{closing}", result.text.trim_end()), result.text))
}

/// A workspace of a subagent's own, so that several can edit side by side.
async fn own_workspace(parent: &Worker) -> Result<(Arc<dyn Workplace>, Arc<Shared>)> {
    let (runtime, context) = (&parent.shared.runtime, parent.hook_context(Hook::Dispatch, parent.id.cancel.clone()));
    let workspace = runtime.project()?.workspace(runtime.clone(), &parent.agent.name, context).await?;
    let (place, ended) = workspace.enter(None)?.ok_or_else(|| Error::failed("the workspace has no files"))?;
    Ok((workspace, parent.shared.moved_to(place, ended)))
}
