//! `run_agent`. Its description is the index of subagents.

use std::sync::Arc;

use rhagent_core::text::shorten;
use rhagent_core::{Agent, Effects, FunctionTool, MAIN, ToolContext, builtin};
use schemars::JsonSchema;
use serde::Deserialize;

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
    builtin("run_agent", &description, run).free().with_effects(|args| Effects {
        agent: Effects::argument(args, "agent"),
        delegates: true,
        ..Effects::default()
    })
}
