//! A tool call that no model made: a script's, a program's, an MCP client's or one that the user typed.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::worker::{Shared, Worker};
use super::{RunOptions, Runtime, gate};
use crate::types::text::random_id;
use crate::types::{Agent, Arguments, EventSink, Output, Result, ToolSet};

pub(crate) struct DirectCall {
    /// The name that the policy and the events see as the agent's.
    pub caller: &'static str,
    /// The user typed this call, which is its approval. What it calls in turn is not approved by that.
    pub typed: bool,
    /// Its `tools` limit what can be called. With none, everything can.
    pub options: RunOptions,
    pub events: EventSink,
    pub cancel: CancellationToken,
}

impl DirectCall {
    pub fn new(caller: &'static str) -> Self {
        Self {
            caller,
            typed: false,
            options: RunOptions::new(),
            events: Arc::new(drop),
            cancel: CancellationToken::new(),
        }
    }

    pub async fn run(self, runtime: Arc<Runtime>, name: &str, args: Arguments) -> Result<Output> {
        let agent = Arc::new(Agent::new(self.caller, "").tools(self.options.tools.clone().unwrap_or(ToolSet::Full)));
        let toolbox = &runtime.toolbox;
        let tools = match self.options.tools {
            Some(_) => toolbox.select(&agent, false, true).await.items,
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
        let shared = Shared::new(runtime.clone(), self.events, Arc::default(), &self.options);
        let (cancel, usage, run) = (self.cancel.clone(), Default::default(), random_id());
        let worker = Worker {
            shared,
            agent,
            model: None,
            tools,
            cancel,
            usage,
            run,
            parent: None,
            warnings: Vec::new(),
            memory: Default::default(),
        };
        gate::admit(&Arc::new(worker), gate::Call { typed: self.typed, ..gate::Call::new(name, args, self.cancel) })
            .run()
            .await
    }
}
