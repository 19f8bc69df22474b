//! `rhagent mcp serve`: offers tools and agents to an MCP client over stdio.
//!
//! Stdout carries only the protocol. Every call passes the gate, and a read-only server offers nothing that could
//! change anything: of the agents, only the read-only ones.

use rhagent_core::Limits;
use rhagent_core::text::cap;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use rhagent_core::{Agent, Arguments, Contract, Error, Event, EventKind, Output, Problem, Result, RunOptions, ToolSet};
use rhagent_host::{Builder, Engine};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, ErrorData, Implementation, ListToolsResult,
    MetaObject, PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool, ToolAnnotations,
};
use rmcp::service::{RequestContext, ServerInitializeError};
use rmcp::{Peer, RoleServer, ServerHandler, ServiceExt};
use serde_json::{Value, json};
use tokio::sync::mpsc::unbounded_channel;

use super::mcp_asking;
use crate::console;

/// The name that the policy sees as the agent's.
const CALLER: &str = "mcp";
const RUN_AGENT: &str = "run_agent";

/// Serves until the client closes its end. With `asking`, a client that can put forms to its user gets an engine
/// built from that, whose approvals go to the client.
pub async fn serve(engine: Engine, asking: Option<Builder>, tools: ToolSet) -> Result<()> {
    let chosen = Arc::new(OnceLock::new());
    let server = Server { unasked: engine, asking, tools, chosen: chosen.clone() };
    let ended = match server.serve((tokio::io::stdin(), tokio::io::stdout())).await {
        Ok(running) => running.waiting().await.map(drop).map_err(Error::failed),
        Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
        Err(error) => Err(Error::failed(format!("the client did not open an MCP session: {error}"))),
    };
    if let Some(service) = chosen.get() {
        service.engine.shutdown().await;
    }
    ended
}

struct Server {
    unasked: Engine,
    asking: Option<Builder>,
    tools: ToolSet,
    /// Chosen at the first request, when it is known what the client can do.
    chosen: Arc<OnceLock<Service>>,
}

impl Server {
    fn service(&self, client: &Peer<RoleServer>) -> &Service {
        self.chosen.get_or_init(|| {
            let builder = self.asking.clone().filter(|_| mcp_asking::takes_forms(client));
            let client = client.clone();
            let asking = builder.map(|it| it.approve(move |request| mcp_asking::approve(client.clone(), request)));
            let engine = asking.and_then(|it| it.build().ok()).unwrap_or_else(|| self.unasked.clone());
            Service { engine, tools: self.tools.clone() }
        })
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

    async fn call(&self, name: &str, args: Arguments, context: &RequestContext<RoleServer>) -> Result<Output> {
        let (refused, (steps, progress)) = (Arc::new(AtomicBool::new(false)), unbounded_channel());
        let watch = {
            let refused = refused.clone();
            move |event: Event| {
                refused.fetch_or(matches!(event.kind, EventKind::Approval { outcome: "unanswered", .. }), Relaxed);
                let _ = steps.send(event);
            }
        };
        let options = RunOptions::new().agent(CALLER).tools(self.set_for(name, &args)?);
        let call = self.engine.call_tool_with(name, args.into(), options, watch);
        let mut output = tokio::select! {
            biased;
            () = context.ct.cancelled() => Err(Error::interrupted()),
            never = mcp_asking::report(context, progress) => match never {},
            outcome = call => outcome,
        }?;
        let limits = &self.engine.config().settings.limits;
        output.value = output.value.and_then(|value| capped(value, limits));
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

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("rhagent", env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        context: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let service = self.service(&context.peer);
        let (contracts, problems) = service.contracts().await;
        problems.iter().for_each(console::note);
        let listed = contracts.iter().filter(|contract| !contract.hidden);
        Ok(ListToolsResult::with_all_items(listed.map(|contract| service.describe(contract)).collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let service = self.service(&context.peer);
        let (contracts, _) = service.contracts().await;
        let Some(contract) = contracts.iter().find(|it| it.model_name() == request.name) else {
            return Err(ErrorData::invalid_params(format!("unknown tool `{}`", request.name), None));
        };
        let outcome = service.call(&contract.name, request.arguments.unwrap_or_default(), &context).await;
        Ok(outcome.map_or_else(failure, success).into())
    }
}

/// A client may give its model the value in place of the text, so that is cut alike, or else left out. Before the
/// newest revision it had to be an object.
fn capped(mut value: Value, limits: &Limits) -> Option<Value> {
    for field in value.as_object_mut()?.values_mut() {
        if let Value::String(text) = field {
            *text = cap(text, limits.result_lines.get(), limits.result_bytes.get(), 0).into_owned();
        }
    }
    // Twice the limit leaves room for JSON's escapes.
    (value.to_string().len() / 2 <= limits.result_bytes.get()).then_some(value)
}

fn success(output: Output) -> CallToolResult {
    let images = output.images.into_iter().map(|image| ContentBlock::image(image.data, image.media_type));
    let mut result = CallToolResult::success([ContentBlock::text(output.text)].into_iter().chain(images).collect());
    result.structured_content = output.value;
    result
}

fn failure(error: Error) -> CallToolResult {
    CallToolResult::error(vec![ContentBlock::text(format!("ERROR: {error}"))])
}
