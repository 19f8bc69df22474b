//! Everything that was loaded, as of one moment. A run keeps the one it began with, so a reload never reaches it.

use std::any::Any;
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use serde_json::Value;

use super::controls::Controls;
use super::hooks::{Hook, HookContext, HookData, Ruling};
use super::options::{MAIN, RunOptions};
use super::traits::{Toolbox, Tracker, Workplace};
use crate::records::budget::Budget;
use crate::records::transcript::Record;
use crate::types::{
    Agent, Change, CoreConfig, Error, EventKind, Memory, Models, Registry, Result, Rewound, ServedModel, ToolRequest,
};

pub struct Runtime {
    pub config: Arc<CoreConfig>,
    pub agents: Registry<Agent>,
    pub models: Arc<dyn Models>,
    pub toolbox: Arc<dyn Toolbox>,
    /// With none, no change to a file is recorded or taken back.
    pub project: Option<Arc<dyn Project>>,
    pub hooks: Arc<dyn Hooks>,
    /// Whatever else its maker has loaded, for native functions of its own to find.
    pub parts: Arc<dyn Any + Send + Sync>,
    /// Stands in for a conversation's, in calls that belong to none.
    pub memory: Memory,
    /// The engine's. They outlive reloads, as does its budget.
    pub controls: Controls,
    pub budget: Budget,
    pub closings: super::closing::Closings,
}

/// The project's files, as conversations take changes back and subagents copy them.
#[async_trait]
pub trait Project: Send + Sync {
    /// For one turn of the conversation that is saved in `file`. Without `commands` it follows only edits.
    fn tracker(&self, file: Option<&Path>, commands: bool) -> Arc<dyn Tracker>;

    /// Brings the records that earlier releases made of files up to date.
    fn migrate(&self, records: &mut [Record]);

    /// Has `record` called with what the last turn of the conversation in `file` had changed, if that was killed.
    fn finish_killed(&self, file: &Path, record: &dyn Fn(Vec<Change>));

    /// Takes back changes. With `is_all_or_none`, it changes nothing unless it can take back every one.
    fn revert(&self, changes: &[Change], is_all_or_none: bool) -> Rewound;

    fn diff(&self, changes: &[Change]) -> String;

    /// A workspace for a subagent of the run that `parent` stands for.
    async fn workspace(&self, runtime: Arc<Runtime>, agent: &str, parent: HookContext) -> Result<Arc<dyn Workplace>>;
}

/// The extensions, of which the policy is the first. An error from any of them must refuse, never permit.
#[async_trait]
pub trait Hooks: Send + Sync {
    fn has(&self, hook: Hook) -> bool;
    /// Whether any `on_event` wants this kind of event.
    fn listens_to(&self, event: &EventKind) -> bool;
    /// Every mode's name and description.
    fn modes(&self) -> Vec<(String, String)>;
    /// Asks the policy, the mode and each `on_tool`.
    fn decide(&self, request: &ToolRequest, context: HookContext) -> Result<Ruling>;

    /// Calls a function of a script that only chooses, such as `context` or `roster`.
    fn ask(&self, script: &str, function: &str, facts: Value) -> Result<Value>;
    /// Runs a hook of each extension that has it, until one denies or stops.
    async fn fire(
        &self,
        runtime: &Arc<Runtime>,
        hook: Hook,
        data: HookData,
        hook_context: HookContext,
    ) -> Result<HookData>;
}

impl Runtime {
    pub fn controls_of<'a>(&'a self, options: &'a RunOptions) -> &'a Controls {
        options.controls.as_ref().unwrap_or(&self.controls)
    }

    pub fn mode(&self, controls: &Controls) -> String {
        controls.get(|it| it.mode.clone()).unwrap_or_else(|| self.config.mode.clone())
    }

    pub fn check_mode(&self, name: &str) -> Result<()> {
        let modes = self.hooks.modes();
        let names = || modes.iter().map(|(name, _)| name.as_str());
        if names().any(|known| known == name) { Ok(()) } else { Err(Error::unknown("mode", name, names())) }
    }

    pub fn set_mode(&self, controls: &Controls, name: &str) -> Result<()> {
        self.check_mode(name).map(|()| controls.own.write().mode = Some(name.into()))
    }

    /// The model called `name`, or the engine's default.
    pub fn model(&self, name: Option<&str>) -> Result<Arc<dyn ServedModel>> {
        self.model_under(&self.controls, name)
    }

    /// The model called `name`, or the one that the user has chosen.
    pub fn model_under(&self, controls: &Controls, name: Option<&str>) -> Result<Arc<dyn ServedModel>> {
        self.models.served(name.or(controls.get(|it| it.model.clone()).as_deref()))
    }

    pub fn project(&self) -> Result<&dyn Project> {
        self.project.as_deref().ok_or_else(|| Error::config("this engine keeps no track of files"))
    }

    pub fn find_agent(&self, name: &str) -> Result<Arc<Agent>> {
        let agents = &self.agents;
        agents.get("agent", name).cloned().map_err(|unknown| match agents.all.iter().any(|it| it.item.name == name) {
            true => Error::config(format!("the project's agent `{name}` is not approved"))
                .help("review it with `rhagent trust`"),
            false => unknown,
        })
    }

    /// The agent as the options leave it, and its model. This is all that can keep a run from starting.
    pub fn resolve(&self, options: &RunOptions) -> Result<(Arc<Agent>, Arc<dyn ServedModel>)> {
        let mut agent = match &options.definition {
            Some(agent) => agent.clone(),
            None => self.find_agent(options.agent.as_deref().unwrap_or(MAIN))?,
        };
        if let Some(tools) = &options.tools {
            Arc::make_mut(&mut agent).tools = tools.clone();
        }
        self.toolbox.check()?;
        options.schema.as_ref().map(|schema| schema.check()).transpose()?;
        if options.max_cost.is_some_and(|dollars| dollars.is_nan() || dollars < 0.0) {
            return Err(Error::config("`max_cost` is a number of dollars, 0 or more"));
        }
        let controls = self.controls_of(options);
        // A reload may have taken away the extension that defined it.
        self.check_mode(&self.mode(controls))?;
        let own_model = agent.model.as_deref().filter(|model| self.models.is_known(model));
        let model = self.model_under(controls, options.model.as_deref().or(own_model))?;
        self.budgets_of(options).iter().try_for_each(|budget| budget.check_price(&*model))?;
        Ok((agent, model))
    }

    /// What a run with these options counts against. The first is new, and is that run's alone.
    pub fn budgets_of(&self, options: &RunOptions) -> Vec<Budget> {
        // Work that a hook starts inherits the engine's with the others.
        let of_engine = options.scope.run.is_none().then(|| self.budget.clone());
        let own = Budget::new(options.max_tokens, options.max_cost);
        [own].into_iter().chain(options.budgets.iter().cloned()).chain(of_engine).collect()
    }
}
