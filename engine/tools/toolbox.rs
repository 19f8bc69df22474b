//! Gathers every tool, and picks out the set that one agent gets for one run.
//!
//! A read-only agent's set is a fixed list of built-in tools, so nothing that a user installs can widen it.

use std::collections::HashMap;
use std::sync::Arc;

use tokio::sync::OnceCell;

use super::mcp::Servers;
use super::python::Python;
use super::{Entry, Environment, Processes, built_in};
use crate::catalog::Catalog;
use crate::model::Http;
use crate::sandbox::confinement_status;
use crate::types::{Agent, Error, Loaded, Problem, ToolSet};

/// The tools of one run, and what the user should hear about those that are missing.
pub type Selection = Loaded<Entry>;

pub struct Toolbox {
    pub servers: Servers,
    pub python: Arc<Python>,
    pub environment: Arc<Environment>,
    has_skills: bool,
    /// The built-in tools, then those of the program and of scripts.
    ready: Loaded<Entry>,
    local: OnceCell<Loaded<Entry>>,
}

impl Toolbox {
    /// `others` are the tools that modules above this one supply.
    pub fn new(
        environment: Arc<Environment>,
        catalog: &Arc<Catalog>,
        http: &Arc<Http>,
        processes: &Arc<Processes>,
        servers: Servers,
        others: Loaded<Entry>,
    ) -> Self {
        let mut items = built_in::all(&environment, catalog, http, processes);
        items.extend(others.items);
        Self {
            servers,
            python: Arc::new(Python::new(environment.clone(), &catalog.extensions)),
            has_skills: catalog.skills.in_effect().next().is_some(),
            environment,
            ready: Loaded { items, problems: others.problems },
            local: OnceCell::new(),
        }
    }

    /// Every tool but the servers'.
    pub async fn local(&self) -> &Loaded<Entry> {
        let load = async || {
            let mut all = Loaded { items: self.ready.items.clone(), problems: self.ready.problems.clone() };
            all.extend(self.python.tools().await);
            drop_clashes(&mut all);
            all
        };
        self.local.get_or_init(load).await
    }

    /// Every tool, with those of the servers whose prefix is `wanted`. The problems are the servers' alone.
    pub async fn all(&self, wanted: &(dyn Fn(&str) -> bool + Sync), wait: bool) -> Selection {
        let served = self.servers.tools(wanted, wait).await;
        let mut all = Loaded { items: self.local().await.items.clone(), problems: served.problems };
        if !served.items.is_empty() {
            all.items.extend(served.items.into_iter().map(|tool| Entry { tool, source: "mcp".into() }));
            drop_clashes(&mut all);
        }
        all
    }

    pub async fn select(&self, agent: &Agent, is_subagent: bool, wait: bool) -> Selection {
        let mut selection = match &agent.tools {
            ToolSet::Named(patterns) => {
                let may_name_server = |prefix: &str| {
                    let fixed = |pattern: &String| pattern.split('*').next().unwrap_or_default().to_owned();
                    patterns.iter().any(|it| {
                        it == "full" || it.starts_with(prefix) || (it.contains('*') && prefix.starts_with(&fixed(it)))
                    })
                };
                let mut all = self.all(&may_name_server, wait).await;
                all.items
                    .retain(|entry| patterns.iter().any(|it| (it == "full" && self.is_usual(entry)) || entry.fits(it)));
                all
            }
            ToolSet::Full => {
                let mut all = self.all(&|_| true, wait).await;
                all.items.retain(|entry| self.is_usual(entry));
                all
            }
            ToolSet::ReadOnly => self.read_only(),
        };
        if self.environment.config.settings.tools.index && selection.items.iter().any(|entry| !entry.is_built_in()) {
            selection.items.retain(|entry| entry.name() != "run_script");
            selection.items.extend(self.ready.items.iter().find(|entry| entry.name() == "run_script").cloned());
        }
        let is_withheld = |entry: &Entry| {
            (is_subagent && entry.name() == "run_agent")
                || agent.disallowed_tools.iter().any(|pattern| entry.fits(pattern))
        };
        selection.items.retain(|entry| !is_withheld(entry));
        selection
    }

    /// `run_script` must be asked for by name, and `read_skill` would only cost tokens with no skill to read.
    fn is_usual(&self, entry: &Entry) -> bool {
        entry.name() != "run_script" && (self.has_skills || entry.name() != "read_skill")
    }

    fn read_only(&self) -> Selection {
        let reads =
            |entry: &&Entry| entry.is_built_in() && built_in::READ_ONLY.contains(&entry.name()) && self.is_usual(entry);
        let mut selection =
            Loaded { items: self.ready.items.iter().filter(reads).cloned().collect(), problems: Vec::new() };
        match confinement_status() {
            Ok(_) => selection.items.push(built_in::read_only_shell(&self.environment)),
            Err(why) => {
                selection.problems.push(Error::failed(format!("read-only agents have no shell here: {why}")).warning())
            }
        }
        selection
    }
}

/// Keeps the first tool of each name, and reports each other.
fn drop_clashes(tools: &mut Loaded<Entry>) {
    let mut sources = HashMap::new();
    let mut problems: Vec<Problem> = Vec::new();
    tools.items.retain(|entry| {
        let Some(first) = sources.get(&entry.tool.contract().model_name()) else {
            return sources.insert(entry.tool.contract().model_name(), entry.source.clone()).is_none();
        };
        let clash = Error::config(format!(
            "the tool name `{}` is already taken ({first}), so this one is left out",
            entry.name()
        ));
        problems.push(clash.in_file(&entry.source).help("rename one of them").into());
        false
    });
    tools.problems.extend(problems);
}
