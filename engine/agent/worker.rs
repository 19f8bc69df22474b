//! One agent at work: its fixed set of tools, and what it shares with its subagents.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::conversation::Log;
use super::history::History;
use super::transcript::Record;
use super::undo::Edit;
use super::{Budget, RunOptions, Runtime, dispatch, gate};
use crate::model::ResolvedModel;
use crate::tools::Entry;
use crate::types::text::{first_line, random_id, shorten};
use crate::types::{
    Agent, Answer, Arguments, Caller, Contract, Event, EventKind, EventSink, FileChange, Memory, Output, Place,
    Question, Result, ToolContext, Usage,
};

/// What a top run and its subagents have in common.
pub struct Shared {
    pub runtime: Arc<Runtime>,
    pub place: Place,
    pub effort: Option<String>,
    pub requester: u64,
    pub waits_out_outages: bool,
    pub budgets: Vec<Arc<Budget>>,
    /// Some call needed an approval that nobody was there to give.
    pub blocked: AtomicBool,
    pub subagent_slots: Semaphore,
    /// Keeps in order the commands that began as reads side by side, and turned out to write.
    pub escalation: tokio::sync::Mutex<()>,
    ends_processes: CancellationToken,
    sink: EventSink,
    log: Mutex<Option<Arc<Mutex<Log>>>>,
}

impl Shared {
    pub fn new(runtime: Arc<Runtime>, sink: EventSink, log: Arc<Mutex<Log>>, options: &RunOptions) -> Arc<Self> {
        let (paths, settings) = (&runtime.config.paths, &runtime.config.settings);
        let own_budget = options.max_tokens.map(|tokens| Arc::new(Budget::new(tokens)));
        let effort = options.effort.clone().or_else(|| runtime.controls.read().effort.clone());
        Arc::new(Self {
            place: options.place.clone().unwrap_or_else(|| Place { root: paths.root.clone(), cwd: paths.cwd.clone() }),
            effort: effort.or_else(|| settings.reasoning_effort.clone()),
            budgets: own_budget.into_iter().chain(options.budget.clone()).collect(),
            requester: options.requester,
            waits_out_outages: options.waits_out_outages,
            blocked: false.into(),
            subagent_slots: Semaphore::new(settings.limits.subagents.get() as usize),
            escalation: Default::default(),
            ends_processes: options.ends_processes.clone(),
            sink,
            log: Some(log).into(),
            runtime,
        })
    }

    /// Lets go of the conversation, so that its file can be opened again at once. Returns its id.
    pub fn release_log(&self) -> Option<String> {
        self.log.lock().take()?.lock().id()
    }
}

pub struct Worker {
    pub shared: Arc<Shared>,
    pub agent: Arc<Agent>,
    /// `None` for a script or a person who calls tools directly.
    pub model: Option<Arc<ResolvedModel>>,
    pub tools: Vec<Entry>,
    pub cancel: CancellationToken,
    /// What it and its subagents have spent.
    pub usage: Mutex<Usage>,
    pub run: String,
    pub parent: Option<String>,
    /// What to tell the user once the run has started.
    pub warnings: Vec<String>,
    pub memory: Memory,
}

impl Worker {
    pub async fn hire(
        shared: Arc<Shared>,
        agent: Arc<Agent>,
        model: Option<Arc<ResolvedModel>>,
        parent: Option<String>,
        cancel: CancellationToken,
    ) -> Arc<Self> {
        let runtime = &shared.runtime;
        let wait = !runtime.controls.read().skips_slow_servers;
        let selection = cancel.run_until_cancelled(runtime.toolbox.select(&agent, parent.is_some(), wait)).await;
        let selection = selection.unwrap_or_default();
        let warnings = selection.problems.iter().map(|problem| problem.error.to_string()).collect();
        let of_conversation =
            shared.log.lock().as_ref().filter(|_| parent.is_none()).map(|log| log.lock().memory.clone());
        let memory = of_conversation.unwrap_or_default();
        let (tools, usage) = (selection.items, Mutex::default());
        Arc::new(Self { shared, agent, model, tools, cancel, usage, run: random_id(), parent, warnings, memory })
    }

    pub fn runtime(&self) -> &Runtime {
        &self.shared.runtime
    }

    pub fn emit(&self, kind: EventKind) {
        (self.shared.sink)(Event {
            kind,
            agent: self.agent.name.clone(),
            run: self.run.clone(),
            parent: self.parent.clone(),
        });
    }

    /// Writes a record down, and applies it to the history.
    pub fn record(&self, history: &mut History, record: Record) {
        match (&record, &self.parent) {
            (_, None) => self.write(&record),
            (Record::Message(message), Some(_)) => {
                self.write(&Record::Subagent {
                    run: self.run.clone(),
                    agent: self.agent.name.clone(),
                    message: message.clone(),
                });
            }
            _ => {}
        }
        history.apply(record);
    }

    fn write(&self, record: &Record) {
        let written = self.shared.log.lock().as_ref().map(|log| log.lock().record(record, &self.runtime().config.keys));
        if let Some(Err(error)) = written {
            self.notice("warning", &format!("the conversation cannot be saved from here on: {error}"));
        }
    }

    pub fn spend(&self, usage: Usage) {
        *self.usage.lock() += usage;
        self.shared.budgets.iter().for_each(|budget| budget.spend(usage.total()));
    }

    /// What the model is told of its tools. With the index on, users' tools are only listed, under `run_script`.
    pub fn offered(&self, model: &ResolvedModel) -> Vec<Arc<Contract>> {
        let mut tools = self.described();
        let names: Vec<&str> = tools.iter().map(|tool| tool.name.as_str()).collect();
        match self
            .runtime()
            .policy
            .offered_tools(serde_json::json!({ "agent": self.agent.name, "model": model.name, "tools": names }))
        {
            Ok(chosen) => tools.retain(|tool| chosen.contains(&tool.name)),
            Err(error) => self.notice("warning", &error.to_string()),
        }
        tools
    }

    fn described(&self) -> Vec<Arc<Contract>> {
        let runner = self.tools.iter().find(|entry| entry.name() == "run_script");
        let Some(runner) = runner.filter(|_| self.runtime().config.settings.tools.index) else { return self.tools() };
        let (built_in, listed): (Vec<&Entry>, Vec<&Entry>) = self.tools.iter().partition(|entry| entry.is_built_in());
        let mut indexed = Contract::clone(runner.tool.contract());
        for contract in listed.iter().map(|entry| entry.tool.contract()).filter(|contract| !contract.hidden) {
            indexed.description +=
                &format!("\n- {}: {}", contract.name, shorten(first_line(&contract.description), 80));
        }
        let others = built_in.into_iter().filter(|entry| entry.name() != runner.name());
        others.map(|entry| entry.tool.contract().clone()).chain([Arc::new(indexed)]).collect()
    }
}

#[async_trait]
impl Caller for Worker {
    fn place(&self) -> &Place {
        &self.shared.place
    }

    #[cfg(feature = "python")]
    fn requester(&self) -> u64 {
        self.shared.requester
    }

    fn ends_processes(&self) -> &CancellationToken {
        &self.shared.ends_processes
    }

    fn memory(&self) -> &Memory {
        &self.memory
    }

    fn tools(&self) -> Vec<Arc<Contract>> {
        self.tools.iter().map(|entry| entry.tool.contract().clone()).collect()
    }

    async fn call(self: Arc<Self>, name: &str, args: Arguments, context: &ToolContext) -> Result<Output> {
        let call = gate::Call { nesting: context.nesting + 1, ..gate::Call::new(name, args, context.cancel.clone()) };
        gate::admit(&self, call).run().await
    }

    async fn dispatch(self: Arc<Self>, agent: String, task: String, context: &ToolContext) -> Result<Output> {
        dispatch::run(&self, agent, task, context.cancel.child_token()).await
    }

    async fn ask(&self, question: Question) -> Answer {
        let user = self.runtime().controls.read().user.clone();
        let Some(user) = user else { return Answer::Undeliverable };
        self.cancel.run_until_cancelled(user.ask(&self.agent.name, question)).await.unwrap_or(Answer::Cancelled)
    }

    fn notice(&self, level: &str, text: &str) {
        self.emit(EventKind::Notice { level: level.into(), text: self.runtime().config.keys.mask(text).into() });
    }

    fn record_change(&self, change: FileChange<'_>) {
        self.write(&Record::Edit(Edit::new(change, &self.runtime().config.keys)));
    }
}
