//! A tool call that no model made: a script's, a program's, an MCP client's or one that the user typed.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::running;
use super::verdict::Call;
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
        let (budgets, parent) = (runtime.budgets_of(&self.options), self.options.scope.run.clone());
        let (cancel, log) = (self.cancel, Arc::<parking_lot::Mutex<Log>>::default());
        log.lock().shared_memory = runtime.memory.clone();
        let shared = Shared::new(runtime.clone(), self.events, &log, self.options, cancel.clone());
        let id = Identity { run: random_id(), parent, call: None, budgets, cancel: cancel.clone() };
        let worker = Worker::new(shared, id, agent, tools);
        let outcome =
            running::admit(&worker, Call { typed: self.typed, ..Call::new(name, args, cancel) }).await.run(None).await;
        worker.shared.delivered().await;
        outcome
    }
}
