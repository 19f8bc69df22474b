//! `rhagent mcp serve`: offers tools and agents to an MCP client over stdio.
//!
//! Stdout carries only the protocol. Every call passes the gate, and a read-only server offers nothing that could
//! change anything: of the agents, only the read-only ones.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, ErrorData, Implementation, ListToolsResult,
    MetaObject, PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool, ToolAnnotations,
};
use rmcp::service::{RequestContext, ServerInitializeError};
use rmcp::{RoleServer, ServerHandler, ServiceExt};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::{
    Agent, Arguments, Contract, Engine, Error, Event, EventKind, Output, Problem, Result, RunOptions, ToolSet, console,
};

/// The name that the policy sees as the agent's.
const CALLER: &str = "mcp";
const RUN_AGENT: &str = "run_agent";

/// Serves until the client closes its end.
pub async fn serve(engine: Engine, tools: ToolSet) -> Result<()> {
    match (Service { engine, tools }).serve((tokio::io::stdin(), tokio::io::stdout())).await {
        Ok(running) => running.waiting().await.map(drop).map_err(Error::failed),
        Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
        Err(error) => Err(Error::failed(format!("the client did not open an MCP session: {error}"))),
    }
}

struct Service {
    engine: Engine,
    tools: ToolSet,
}

impl Service {
    /// What is offered, and why some of what was asked for is not.
    async fn contracts(&self) -> (Vec<Arc<Contract>>, Vec<Problem>) {
        let (mut contracts, problems) = self.engine.tools_in(&self.tools).await;
        if self.tools == ToolSet::ReadOnly {
            contracts.extend(self.read_only_dispatch().await);
        }
        (contracts, problems)
    }

    fn read_only_agents(&self) -> Vec<Arc<Agent>> {
        self.engine.agents().into_iter().filter(|it| it.tools == ToolSet::ReadOnly && it.name != "main").collect()
    }

    /// `run_agent`, described with only the agents that read.
    async fn read_only_dispatch(&self) -> Option<Arc<Contract>> {
        let agents = self.read_only_agents();
        let mut contract = self.engine.tools_in(&ToolSet::named([RUN_AGENT])).await.0.pop()?;
        let is_kept = |line: &&str| {
            !line.starts_with("- ") || agents.iter().any(|it| line.starts_with(&format!("- {}: ", it.name)))
        };
        let description = contract.description.lines().filter(is_kept).collect::<Vec<_>>().join("\n");
        Arc::make_mut(&mut contract).description = description;
        (!agents.is_empty()).then_some(contract)
    }

    /// The tool set that a call is made in.
    fn set_for(&self, name: &str, args: &Arguments) -> Result<ToolSet> {
        if self.tools != ToolSet::ReadOnly || name != RUN_AGENT {
            return Ok(self.tools.clone());
        }
        let wanted = args.get("agent").and_then(Value::as_str).unwrap_or_default();
        let agents = self.read_only_agents();
        if agents.iter().all(|agent| agent.name != wanted) {
            return Err(Error::unknown("read-only agent", wanted, agents.iter().map(|it| it.name.as_str())));
        }
        Ok(ToolSet::Named(vec![RUN_AGENT.into()]))
    }

    async fn call(&self, name: &str, args: Arguments, cancel: CancellationToken) -> Result<Output> {
        let refused = Arc::new(AtomicBool::new(false));
        let watch_for_refusals = {
            let refused = refused.clone();
            move |event: Event| {
                refused.fetch_or(matches!(event.kind, EventKind::Approval { outcome: "unanswered", .. }), Relaxed);
            }
        };
        let options = RunOptions::new().agent(CALLER).tools(self.set_for(name, &args)?);
        let call = self.engine.call_tool_with(name, args.into(), options, watch_for_refusals);
        let mut output = cancel.run_until_cancelled(call).await.ok_or_else(Error::interrupted)??;
        if refused.load(Relaxed) {
            output.text += "\n[Some of its calls needed approval, and were refused: the server runs without --yes.]";
        }
        Ok(output)
    }

    fn describe(&self, contract: &Contract) -> Tool {
        let mut schema = if let Value::Object(schema) = contract.schema() { schema } else { Arguments::new() };
        schema.insert("type".into(), "object".into());
        // `run_agent` and `run_script` pass the gate freely, yet what they call may write.
        let calls_others = [RUN_AGENT, "run_script"].contains(&contract.name.as_str());
        let only_reads = self.tools == ToolSet::ReadOnly || (contract.is_free_observation() && !calls_others);
        Tool::new(contract.model_name(), contract.description.clone(), schema)
            .with_annotations(ToolAnnotations::new().read_only(only_reads))
            .with_meta(MetaObject(Arguments::from_iter([("rhagent/contract".into(), json!(contract))])))
    }
}

impl ServerHandler for Service {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("rhagent", env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let (contracts, problems) = self.contracts().await;
        problems.iter().for_each(console::note);
        let listed = contracts.iter().filter(|contract| !contract.hidden);
        Ok(ListToolsResult::with_all_items(listed.map(|contract| self.describe(contract)).collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let (contracts, _) = self.contracts().await;
        let Some(contract) = contracts.iter().find(|it| it.model_name() == request.name) else {
            return Err(ErrorData::invalid_params(format!("unknown tool `{}`", request.name), None));
        };
        let outcome = self.call(&contract.name, request.arguments.unwrap_or_default(), context.ct).await;
        Ok(outcome.map_or_else(failure, success).into())
    }
}

fn success(output: Output) -> CallToolResult {
    let images = output.images.into_iter().map(|image| ContentBlock::image(image.data, image.media_type));
    let mut result = CallToolResult::success([ContentBlock::text(output.text)].into_iter().chain(images).collect());
    // Before the newest revision, structured content had to be an object.
    result.structured_content = output.value.filter(Value::is_object);
    result
}

fn failure(error: Error) -> CallToolResult {
    CallToolResult::error(vec![ContentBlock::text(format!("ERROR: {error}"))])
}
