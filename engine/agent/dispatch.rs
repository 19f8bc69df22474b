//! `run_agent`: hands a task to a subagent, which has its own prompt, its own tools and an empty history.

use std::sync::Arc;
use std::time::Instant;

use schemars::JsonSchema;
use serde::Deserialize;
use tokio_util::sync::CancellationToken;

use super::history::History;
use super::options::MAIN;
use super::worker::Worker;
use super::{RunOptions, gate, turns};
use crate::catalog::Catalog;
use crate::tools::{FunctionTool, builtin};
use crate::types::text::shorten;
use crate::types::{Agent, Dispatch, Error, ErrorKind, EventKind, Output, Result, Status, ToolContext};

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
    tool_for(&subagents(catalog))
}

/// The tool, described as offering these agents.
pub fn tool_for(agents: &[&Arc<Agent>]) -> FunctionTool {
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

pub async fn run(parent: &Worker, agent: String, task: String, cancel: CancellationToken) -> Result<Output> {
    let runtime = parent.runtime();
    let find = |name: &str| {
        let agents = subagents(&runtime.catalog);
        let found = agents.iter().find(|agent| agent.name == name).map(|agent| Arc::clone(agent));
        found.ok_or_else(|| Error::unknown("agent", name, agents.iter().map(|agent| agent.name.as_str())))
    };
    find(&agent)?;
    let job = runtime.policy.on_dispatch(Dispatch { agent, task, model: None, max_steps: None });
    let job = job
        .map_err(|error| if error.kind() == ErrorKind::Script { gate::policy_failed(parent, &error) } else { error })?;
    let agent = find(&job.agent)?;
    let named = job.model.as_deref().or(agent.model.as_deref().filter(|model| runtime.models.is_known(model)));
    let model = parent.model.clone().filter(|_| named.is_none()).map_or_else(|| runtime.model(named), Ok)?;

    let _slot =
        cancel.run_until_cancelled(parent.shared.subagent_slots.acquire()).await.ok_or_else(Error::interrupted)?;
    let began = Instant::now();
    let worker =
        Worker::hire(parent.shared.clone(), agent, Some(model.clone()), Some(parent.run.clone()), cancel).await;
    let options = RunOptions { max_steps: job.max_steps, ..RunOptions::new() };
    let result = turns::run(&worker, &model, &mut History::default(), job.task, &options).await;
    *parent.usage.lock() += result.usage;
    worker.emit(EventKind::Result(result.clone()));

    let why = result.error.unwrap_or_default();
    let ending = match result.status {
        Status::Interrupted => return Err(Error::interrupted()),
        Status::Failed => return Err(Error::failed(format!("the agent `{}` failed: {why}", job.agent))),
        Status::Limit => format!("; {why}"),
        Status::Ok | Status::Blocked => String::new(),
    };
    let (steps, tokens, seconds) = (result.steps, result.usage.total(), began.elapsed().as_secs_f64());
    let plural = if steps == 1 { "" } else { "s" };
    let closing = format!("[{}: {steps} step{plural}, {tokens} tokens, {seconds:.1} s{ending}]", job.agent);
    Ok(Output::with_value(format!("{}\n\n{closing}", result.text.trim_end()), result.text))
}
