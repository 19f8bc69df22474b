//! `run_agent`: hands a task to a subagent, which has its own prompt, its own tools and an empty history.

use std::sync::Arc;
use std::time::Instant;

use rhagent_core::text::{random_id, shorten};
use rhagent_core::{Agent, Dispatch, Error, ErrorKind, EventKind, Output, Result, Status, ToolContext};
use rhagent_tools::{FunctionTool, builtin};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::budget::Budget;
use super::history::History;
use super::hooks::{Hook, HookData};
use super::inbox::Inbox;
use super::isolated::OwnWorkspace;
use super::options::{MAIN, RunOptions};
use super::turns::{self, Assignment};
use super::verdict::as_denial;
use super::worker::{Identity, Worker};
use crate::catalog::Catalog;

/// With hundreds of agents, descriptions are shortened so that together they stay near this many bytes.
const DESCRIPTION_BUDGET: usize = 16_000;

#[derive(Deserialize, JsonSchema)]
struct Args {
    agent: String,
    /// All that it needs to know.
    task: String,
}

fn subagents(catalog: &Catalog) -> Vec<&Arc<Agent>> {
    catalog.agents.in_effect().filter(|agent| agent.name != MAIN).collect()
}

pub fn tool(catalog: &Catalog) -> FunctionTool {
    let agents = subagents(catalog);
    let length = (DESCRIPTION_BUDGET / agents.len().max(1)).max(60);
    let mut description =
        "Give a task to a subagent, which sees none of this conversation. Several in one turn run side by side."
            .to_owned();
    description.extend(
        agents.iter().map(|it| format!("\n- {}: {}", it.name, shorten(&it.description, length).replace('\n', " "))),
    );
    let run =
        async |args: Args, context: ToolContext| context.caller.clone().dispatch(args.agent, args.task, &context).await;
    builtin("run_agent", &description, run).free()
}

pub async fn run(parent: &Worker, agent: String, task: String, context: &ToolContext) -> Result<Output> {
    let (runtime, cancel) = (parent.runtime(), context.cancel.child_token());
    let find = |name: &str| {
        let agents = subagents(&runtime.catalog);
        let found = runtime.catalog.agents.find(name).filter(|agent| agent.name != MAIN).cloned();
        found.ok_or_else(|| Error::unknown("agent", name, agents.iter().map(|agent| agent.name.as_str())))
    };
    find(&agent)?;
    let mut job = Dispatch { agent, task, model: None, max_steps: None };
    if parent.has_hook(Hook::Dispatch) {
        let seen = parent.fire(Hook::Dispatch, HookData::of(json!(job))).await.map_err(|it| as_denial(parent, it))?;
        job = serde_json::from_value(seen.fields.into()).map_err(Error::failed)?;
    }
    // The policy comes last, so that it judges the job that runs.
    let job = runtime.policy.on_dispatch(job).map_err(|error| match error.kind() {
        ErrorKind::Script => {
            parent.notice("error", &error.to_string());
            Error::failed(format!("denied, since the policy failed: {error}"))
        }
        _ => error,
    })?;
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
    let own = match assignment.agent.workspace && parent.shared.place.root == runtime.config.paths.root {
        true => Some(OwnWorkspace::new(parent).await?),
        false => None,
    };
    let shared = own.as_ref().map_or(&parent.shared, |own| &own.shared).clone();
    let (worker, result) = turns::run(shared, id, &mut History::default(), assignment).await;
    worker.emit(EventKind::Result(result.clone()));
    let merged = match own {
        Some(own) if result.status != Status::Interrupted => own.merge(parent, result.status == Status::Ok).await,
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
