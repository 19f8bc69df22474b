//! A tool call that no model made: a script's, a program's, an MCP client's or one that the user typed.

use std::sync::Arc;

use futures::{FutureExt, TryFutureExt};
use rhagent_core::text::random_id;
use rhagent_core::{Agent, Arguments, EventSink, Output, Result, ToolSet};
use rhagent_tools::{Entry, FunctionTool};
use tokio_util::sync::CancellationToken;

use super::gate;
use super::log::Log;
use super::options::RunOptions;
use super::runtime::Runtime;
use super::verdict::Call;
use super::worker::{Identity, Shared, Worker};
use super::workspace::Workspace;

/// The name under which the policy and the user see a workspace's changes to protected paths.
const APPLY: &str = "apply_workspace";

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
            self.options.place = Some(workspace.place()?);
        }
        let agent = Arc::new(Agent::new(&self.caller, "").tools(self.options.tools.clone().unwrap_or(ToolSet::Full)));
        let toolbox = &runtime.toolbox;
        let tools = match self.options.tools {
            Some(_) => toolbox.select(&agent, false, false, true).await.items,
            None => {
                // A server is started only for its own tools, or for a tool that may call them.
                let local = toolbox.local().await.items.iter().find(|entry| entry.is_called(name));
                let may_call_others = local.is_some_and(|it| it.name() == "run_script" || it.source.ends_with(".rhai"));
                let all = toolbox.all(&|prefix| may_call_others || name.starts_with(prefix), true).await;
                match all.problems.into_iter().next() {
                    Some(problem) if !all.items.iter().any(|entry| entry.is_called(name)) => return Err(problem.error),
                    _ => all.items,
                }
            }
        };
        self.run_among(tools, agent, runtime.clone(), name, args).await
    }

    /// Makes a workspace whose protected paths are approved as a call with these options would be.
    pub async fn workspace(self, runtime: Arc<Runtime>) -> Result<Workspace> {
        let Self { caller, mut options, events, cancel, .. } = self;
        let (journal, environment) = (options.journal.take(), runtime.toolbox.environment.clone());
        let approve = move |paths: Vec<String>| {
            #[derive(serde::Deserialize, schemars::JsonSchema)]
            struct Args {
                #[serde(rename = "protected_paths")]
                _paths: Vec<String>,
            }
            let ask = FunctionTool::new(APPLY, "Apply changes to protected paths.", async |_: Args| Ok("approved"));
            let (options, events, cancel) = (options.clone(), events.clone(), cancel.clone());
            let (call, agent) =
                (Self { options, events, cancel, ..Self::new(&caller) }, Agent::new(&caller, "").tools(ToolSet::Full));
            let args = [("protected_paths".into(), paths.into())].into_iter().collect();
            call.run_among(vec![Entry::built_in(ask)], agent.into(), runtime.clone(), APPLY, args).map_ok(drop).boxed()
        };
        Workspace::new(environment, Arc::new(approve), journal).await
    }

    async fn run_among(
        self,
        tools: Vec<Entry>,
        agent: Arc<Agent>,
        runtime: Arc<Runtime>,
        name: &str,
        args: Arguments,
    ) -> Result<Output> {
        let toolbox = &runtime.toolbox;
        let (budgets, parent) = (runtime.budgets_of(&self.options), self.options.scope.run.clone());
        let (cancel, log) = (self.cancel, Arc::<parking_lot::Mutex<Log>>::default());
        log.lock().shared_memory = toolbox.environment.memory.clone();
        let shared = Shared::new(runtime.clone(), self.events, &log, self.options, cancel.clone());
        let id = Identity { run: random_id(), parent, call: None, budgets, cancel: cancel.clone() };
        let worker = Worker::new(shared, id, agent, tools);
        let outcome =
            gate::admit(&worker, Call { typed: self.typed, ..Call::new(name, args, cancel) }).await.run(None).await;
        worker.shared.delivered().await;
        outcome
    }
}
