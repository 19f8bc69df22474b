//! Gives the loop our tools, and the user's rules on them.

use std::sync::Arc;

use async_trait::async_trait;
use rhagent_core::text::{first_line, shorten};
use rhagent_core::{
    Agent, Arguments, Confinement, Contract, Entry, Loaded, Output, Place, Restriction, Result, ToolContext,
    ToolRequest,
};
use rhagent_workspace::WorkingCopy;
use serde_json::{Value, json};

use super::gather::Toolbox;
use crate::catalog::Text;

#[async_trait]
impl rhagent_core::Toolbox for Toolbox {
    async fn select(&self, agent: &Agent, is_subagent: bool, has_person: bool, wait: bool) -> Loaded<Entry> {
        self.select(agent, is_subagent, has_person, wait).await
    }

    async fn find(&self, name: Option<&str>, wait: bool) -> Loaded<Entry> {
        self.all(&|prefix| name.is_none_or(|name| name.starts_with(prefix)), wait).await
    }

    fn fit(&self, outcome: Result<Output>, lines: Option<usize>, context: &ToolContext) -> Result<Output> {
        self.environment.fit(outcome, lines, context)
    }

    /// What the model is told of its tools. With the index on, users' tools are only listed, under `run_script`.
    fn describe(&self, tools: &[Entry]) -> Vec<Arc<Contract>> {
        let contract = |entry: &Entry| entry.tool.contract().clone();
        let runner = tools.iter().find(|entry| entry.name() == "run_script");
        let Some(runner) = runner.filter(|_| self.environment.config.settings.tools.index) else {
            return tools.iter().map(contract).collect();
        };
        let (built_in, listed): (Vec<&Entry>, Vec<&Entry>) = tools.iter().partition(|entry| entry.is_shipped());
        let mut indexed = Contract::clone(runner.tool.contract());
        for contract in listed.into_iter().map(contract).filter(|contract| !contract.hidden) {
            indexed.description +=
                &format!("\n- {}: {}", contract.name, shorten(first_line(&contract.description), 80));
        }
        let others = built_in.into_iter().filter(|entry| entry.name() != runner.name());
        others.map(contract).chain([Arc::new(indexed)]).collect()
    }

    fn add_prompt_facts(&self, facts: &mut Value, tools: &[&str], place: &Place) {
        let of_server = |(name, text)| Text { path: format!("the MCP server {name}").into(), text };
        let of_servers: Vec<Text> = self.servers.instructions(tools).into_iter().map(of_server).collect();
        facts["instructions"] = self.instructions.always.iter().chain(&of_servers).map(|text| json!(text)).collect();
        if let Some(copy) = WorkingCopy::of(place) {
            facts["cwd"] = copy.shown(&place.cwd).to_string_lossy().into();
        }
        *facts = self.environment.with_prompt_facts(facts.take());
    }

    fn normalize(&self, contract: &Contract, args: &mut Arguments) {
        rhagent_tools::normalize(contract, args);
    }

    fn restriction(&self, entry: &Entry, request: &ToolRequest) -> Option<Restriction> {
        let config = &self.environment.config;
        rhagent_tools::rules::restriction(config, entry, request).or_else(|| {
            let may_write = request.tag == rhagent_core::Tag::Mutation && self.servers.is_local(entry.name());
            let is_in_workspace = request.root != config.paths.root.to_string_lossy();
            (may_write && is_in_workspace).then(|| Restriction::Ask("an MCP server works outside the workspace".into()))
        })
    }

    fn check(&self) -> Result<()> {
        self.environment.config.trust.check_guards()
    }

    fn can_confine(&self, confinement: &Confinement, place: &Place) -> bool {
        match confinement {
            Confinement::ReadOnly => rhagent_sandbox::confinement_status().is_ok(),
            Confinement::Sandbox(_) => rhagent_tools::sandbox_problem(&place.root).is_none(),
        }
    }
}
