//! Everything that was loaded, as of one moment. A run keeps the one it began with, so a reload never reaches it.

use std::sync::Arc;

use async_trait::async_trait;
use rhagent_config::Config;
use rhagent_core::{Agent, Decision, Error, EventKind, Policy, Result, ToolRequest};
use rhagent_providers::{Models, ResolvedModel};

use super::budget::Budget;
use super::controls::Controls;
use super::hooks::{Hook, HookContext, HookData, Ruling};
use super::options::{MAIN, RunOptions};
use crate::catalog::Catalog;
use crate::toolbox::Toolbox;

pub struct Runtime {
    pub config: Arc<Config>,
    pub catalog: Arc<Catalog>,
    pub models: Models,
    pub toolbox: Toolbox,
    pub policy: Arc<dyn Policy>,
    pub hooks: Arc<dyn Hooks>,
    /// The engine's. They outlive reloads, as does its budget.
    pub controls: Controls,
    pub budget: Budget,
    pub closings: super::closing::Closings,
}

/// The extensions. An error from any of them must refuse, never permit.
#[async_trait]
pub trait Hooks: Send + Sync {
    fn has(&self, hook: Hook) -> bool;
    /// Whether any `on_event` wants this kind of event.
    fn listens_to(&self, event: &EventKind) -> bool;
    /// Every mode's name and description.
    fn modes(&self) -> Vec<(String, String)>;
    /// Lays the mode's own function and each `on_tool` over the policy's decision.
    fn decide(
        &self,
        request: &ToolRequest,
        of_policy: Decision,
        hook_context: &dyn Fn() -> HookContext,
    ) -> Result<Ruling>;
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
        controls.get(|it| it.mode.clone()).unwrap_or_else(|| self.config.settings.permissions.mode.0.clone())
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
    pub fn model(&self, name: Option<&str>) -> Result<Arc<ResolvedModel>> {
        self.model_under(&self.controls, name)
    }

    /// The model called `name`, or the one that the user has chosen.
    pub fn model_under(&self, controls: &Controls, name: Option<&str>) -> Result<Arc<ResolvedModel>> {
        self.models.choose(name.or(controls.get(|it| it.model.clone()).as_deref()))
    }

    pub fn find_agent(&self, name: &str) -> Result<Arc<Agent>> {
        let agents = &self.catalog.agents;
        agents.get("agent", name).cloned().map_err(|unknown| match agents.all.iter().any(|it| it.item.name == name) {
            true => Error::config(format!("the project's agent `{name}` is not approved"))
                .help("review it with `rhagent trust`"),
            false => unknown,
        })
    }

    /// The agent as the options leave it, and its model. This is all that can keep a run from starting.
    pub fn resolve(&self, options: &RunOptions) -> Result<(Arc<Agent>, Arc<ResolvedModel>)> {
        let mut agent = match &options.definition {
            Some(agent) => agent.clone(),
            None => self.find_agent(options.agent.as_deref().unwrap_or(MAIN))?,
        };
        if let Some(tools) = &options.tools {
            Arc::make_mut(&mut agent).tools = tools.clone();
        }
        options.schema.as_ref().map(|schema| schema.validator()).transpose()?;
        if options.max_cost.is_some_and(|dollars| dollars.is_nan() || dollars < 0.0) {
            return Err(Error::config("`max_cost` is a number of dollars, 0 or more"));
        }
        let controls = self.controls_of(options);
        // A reload may have taken away the extension that defined it.
        self.check_mode(&self.mode(controls))?;
        let own_model = agent.model.as_deref().filter(|model| self.models.is_known(model));
        let model = self.model_under(controls, options.model.as_deref().or(own_model))?;
        self.budgets_of(options).iter().try_for_each(|budget| budget.check_price(&model))?;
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
