//! Gathers every tool, and picks out the set that one agent gets for one run.
//!
//! A read-only agent's set is a fixed list of built-in tools, so nothing that a user installs can widen it.

use std::collections::HashMap;
use std::sync::Arc;

use rhagent_core::script::Library;
use rhagent_core::script::extension::ExtensionTool;
use rhagent_core::{Agent, Entry, Error, Loaded, Origin, Problem, Result, ToolSet};
use rhagent_http::Http;
use rhagent_mcp::Servers;
use rhagent_sandbox::confinement_status;
use rhagent_tools::python::Python;
use rhagent_tools::{Environment, Processes};
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use super::built_in;
use crate::catalog::Catalog;
use crate::hosted::HostedLibrary;

/// The tools of one run, and what the user should hear about those that are missing.
pub type Selection = Loaded<Entry>;

pub struct Toolbox {
    pub servers: Servers,
    pub python: Arc<Python>,
    pub environment: Arc<Environment>,
    pub(super) instructions: Arc<crate::catalog::Instructions>,
    /// The skills that there are: `none`, only `shipped` ones, or the user's `own`.
    skills: &'static str,
    library: Arc<Library>,
    chosen: parking_lot::Mutex<HashMap<String, Vec<String>>>,
    of_extensions: Vec<ExtensionTool>,
    /// The built-in tools, then those of the program and of scripts.
    ready: Loaded<Entry>,
    local: OnceCell<Loaded<Entry>>,
}

impl Toolbox {
    /// `others` are the tools that modules above this one supply.
    pub fn new(
        library: Arc<Library>,
        catalog: &Arc<Catalog>,
        http: &Arc<Http>,
        processes: &Arc<Processes>,
        servers: Servers,
        others: Loaded<Entry>,
    ) -> Self {
        let environment = library.environment();
        let mut items = built_in::all(&environment, catalog, http, processes);
        items.extend(others.items);
        Self {
            servers,
            python: Arc::new(Python::new(environment.clone(), &catalog.extensions)),
            instructions: catalog.instructions.clone(),
            skills: match catalog.skills.in_effect().map(|skill| skill.origin).max() {
                None => "none",
                Some(Origin::BuiltIn) => "shipped",
                Some(_) => "own",
            },
            library,
            chosen: Default::default(),
            of_extensions: Vec::new(),
            environment,
            ready: Loaded { items, problems: others.problems },
            local: OnceCell::new(),
        }
    }

    /// Adds the extensions' tools. `make` is given the built-in ones, which they may replace.
    pub fn extended(self, make: impl FnOnce(&[Entry]) -> Result<Vec<ExtensionTool>>) -> Result<Self> {
        let built_in: Vec<Entry> = self.ready.items.iter().filter(|entry| entry.is_built_in()).cloned().collect();
        Ok(Self { of_extensions: make(&built_in)?, ..self })
    }

    /// Every tool but the servers'.
    pub async fn local(&self) -> &Loaded<Entry> {
        let load = async || {
            let mut all = Loaded { items: self.ready.items.clone(), problems: self.ready.problems.clone() };
            all.extend(self.python.tools().await);
            for tool in &self.of_extensions {
                match all.items.iter_mut().find(|entry| entry.name() == tool.entry.name()) {
                    Some(replaced) if tool.replaces => *replaced = tool.entry.clone(),
                    // A user's tool wins over a shipped extension's.
                    Some(_) if tool.entry.is_shipped() => {}
                    Some(shipped) if shipped.is_shipped() && !shipped.is_built_in() => *shipped = tool.entry.clone(),
                    _ => all.items.push(tool.entry.clone()),
                }
            }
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

    /// `roster.rhai` chooses, but only among the tools that the agent may have.
    pub async fn select(&self, agent: &Agent, is_subagent: bool, has_person: bool, wait: bool) -> Selection {
        let patterns = match &agent.tools {
            ToolSet::Named(patterns) => patterns.as_slice(),
            _ => &["full".to_owned()],
        };
        let may_name_server = |prefix: &str| {
            let may_fit = |pattern: &str| pattern.split_once('*').is_some_and(|(start, _)| prefix.starts_with(start));
            patterns.iter().any(|it| it == "full" || it.starts_with(prefix) || may_fit(it))
        };
        let is_read_only = agent.tools == ToolSet::ReadOnly;
        let mut selection = if is_read_only { self.read_only() } else { self.all(&may_name_server, wait).await };
        let withheld = || self.environment.config.settings.permissions.deny_tools.iter().chain(&agent.disallowed_tools);
        selection
            .items
            .retain(|it| !(withheld().any(|pattern| it.fits(pattern)) || (is_subagent && it.name() == "run_agent")));
        if is_read_only {
            return selection;
        }
        let describe = |entry: &Entry| {
            json!({
                "name": entry.name(),
                "named": patterns.iter().any(|pattern| entry.fits(pattern)),
                "built_in": entry.is_built_in(),
                "shipped": entry.is_shipped(),
                "interactive": self.of_extensions.iter().any(|it| it.needs_person && Arc::ptr_eq(&it.entry.tool, &entry.tool)),
            })
        };
        let facts = json!({
            "wanted": agent.tools,
            "available": selection.items.iter().map(describe).collect::<Vec<_>>(),
            "interactive": has_person && !is_subagent,
            "skills": self.skills,
        });
        let chosen = self.choose(facts).map_err(|fault| selection.problems.push(fault.into())).unwrap_or_default();
        selection.items.retain(|entry| chosen.iter().any(|name| name == entry.name()));
        selection
    }

    /// The answer is kept, since a batch asks the same for every row.
    fn choose(&self, facts: Value) -> Result<Vec<String>> {
        let key = facts.to_string();
        if let Some(chosen) = self.chosen.lock().get(&key) {
            return Ok(chosen.clone());
        }
        let wrong = |_| self.library.blame("roster", "tools_for", 1, Error::config("it must return an array of names"));
        let chosen: Vec<String> =
            serde_json::from_value(self.library.ask("roster", "tools_for", &[facts])?).map_err(wrong)?;
        Ok(self.chosen.lock().entry(key).or_insert(chosen).clone())
    }

    fn read_only(&self) -> Selection {
        let reads = |entry: &&Entry| {
            let is_of_use = entry.name() != "read_skill" || self.skills == "own";
            entry.is_built_in() && built_in::READ_ONLY.contains(&entry.name()) && is_of_use
        };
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
