//! A tool call that no model made: a script's, a program's, an MCP client's or one that the user typed.

use std::sync::Arc;

use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::running;
use super::verdict::{self, Call};
use crate::records::log::Log;
use crate::runtime::loaded::Runtime;
use crate::runtime::options::RunOptions;
use crate::runtime::worker::{Identity, Shared, Worker};
use crate::types::text::random_id;
use crate::types::{Agent, Arguments, Entry, EventSink, Output, Result, ToolSet};

pub struct DirectCall {
    /// The name that the policy and the events see as the agent's.
    pub caller: String,
    /// The user typed this call, which is its approval. What it calls in turn is not approved by that.
    pub typed: bool,
    /// Its `tools` limit what can be called. With none, everything can.
    pub options: RunOptions,
    pub events: EventSink,
    pub cancel: CancellationToken,
}

impl DirectCall {
    pub fn new(caller: &str) -> Self {
        Self {
            caller: caller.into(),
            typed: false,
            options: RunOptions::new(),
            events: Arc::new(drop),
            cancel: CancellationToken::new(),
        }
    }

    pub async fn run(mut self, runtime: Arc<Runtime>, name: &str, args: Arguments) -> Result<Output> {
        if let Some(workspace) = self.options.workspace.take() {
            self.options.place = workspace.enter(None)?.map(|(place, _)| place);
        }
        let agent = Arc::new(Agent::new(&self.caller, "").tools(self.options.tools.clone().unwrap_or(ToolSet::Full)));
        let toolbox = &runtime.toolbox;
        let tools = match self.options.tools {
            Some(_) => toolbox.select(&agent, false, false, true).await.items,
            None => {
                // A server is started only for its own tools, or for a tool that may call them.
                let mut all = toolbox.find(Some(name), true).await;
                if all.items.iter().any(|entry| entry.is_called(name) && entry.tool.calls_tools()) {
                    all = toolbox.find(None, true).await;
                }
                match all.problems.into_iter().next() {
                    Some(problem) if !all.items.iter().any(|entry| entry.is_called(name)) => return Err(problem.error),
                    _ => all.items,
                }
            }
        };
        self.run_among(tools, agent, runtime.clone(), name, args).await
    }

    /// Calls one of `tools`, which need not be in the toolbox.
    pub async fn run_among(
        self,
        tools: Vec<Entry>,
        agent: Arc<Agent>,
        runtime: Arc<Runtime>,
        name: &str,
        args: Arguments,
    ) -> Result<Output> {
        let call = Call { typed: self.typed, ..Call::new(name, args, self.cancel.clone()) };
        let worker = self.worker(tools, agent, runtime);
        let outcome = running::admit(&worker, call).await.run(None).await;
        worker.shared.delivered().await;
        outcome
    }

    /// What the gate would decide if the agent `caller` made a call. Nobody is asked, and the tool does not run.
    pub async fn judge(self, runtime: Arc<Runtime>, name: &str, args: Arguments) -> Value {
        let agent = runtime.find_agent(&self.caller).unwrap_or_else(|_| Agent::new(&self.caller, "").into());
        let mut call = Call { by_model: true, ..Call::new(name, args, self.cancel.clone()) };
        let worker = self.worker(runtime.toolbox.find(Some(name), true).await.items, agent, runtime);
        match verdict::judge(&worker, &mut call).await {
            Ok(verdict) if verdict.needs_approval => json!({ "decision": "confirm" }),
            Ok(verdict) => json!({ "decision": if verdict.confinement.is_some() { "confine" } else { "allow" } }),
            Err(error) => match error.message().strip_prefix(verdict::DENIED) {
                Some(reason) => json!({ "decision": "deny", "reason": reason }),
                None => json!({ "decision": "error", "reason": error.message() }),
            },
        }
    }

    fn worker(self, tools: Vec<Entry>, agent: Arc<Agent>, runtime: Arc<Runtime>) -> Arc<Worker> {
        let (budgets, parent) = (runtime.budgets_of(&self.options), self.options.scope.run.clone());
        let (cancel, log) = (self.cancel, Arc::<parking_lot::Mutex<Log>>::default());
        log.lock().shared_memory = runtime.memory.clone();
        let shared = Shared::new(runtime, self.events, &log, self.options, cancel.clone());
        Worker::new(shared, Identity { run: random_id(), parent, call: None, budgets, cancel }, agent, tools)
    }
}
