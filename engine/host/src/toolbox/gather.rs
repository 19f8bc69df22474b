//! Gathers every tool, and picks out the set that one agent gets for one run.
//!
//! A read-only agent's set is a fixed list of built-in tools, so nothing that a user installs can widen it.

use std::collections::HashMap;
use std::sync::Arc;

use rhagent_core::{Agent, Error, Loaded, Origin, Problem, Result, ToolSet};
use rhagent_http::Http;
use rhagent_mcp::Servers;
use rhagent_sandbox::confinement_status;
use rhagent_tools::python::Python;
use rhagent_tools::{Entry, Environment, Processes};
use tokio::sync::OnceCell;

use super::built_in;
use crate::catalog::Catalog;

/// The tools of one run, and what the user should hear about those that are missing.
pub type Selection = Loaded<Entry>;

/// A tool that an extension defines.
pub struct ExtensionTool {
    pub entry: Entry,
    /// It takes the place of the built-in tool of its name, except for read-only agents.
    pub replaces: bool,
    /// It is only for the agent that a person is talking to.
    pub needs_person: bool,
}

/// Built-in tools that are newer than the first release. A user's own tool may already have the name, and keeps it.
const GIVE_WAY: [&str; 2] = ["apply_patch", "send_input"];

pub struct Toolbox {
    pub servers: Servers,
    pub python: Arc<Python>,
    pub environment: Arc<Environment>,
    has_skills: bool,
    has_own_skills: bool,
    of_extensions: Vec<ExtensionTool>,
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
            has_own_skills: catalog.skills.in_effect().any(|skill| skill.origin != Origin::BuiltIn),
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
                    Some(_) if tool.entry.is_shipped() => {}
                    _ => all.items.push(tool.entry.clone()),
                }
            }
            let own: Vec<String> =
                all.items.iter().filter(|it| !it.is_built_in()).map(|it| it.name().to_owned()).collect();
            all.items.retain(|it| {
                !(it.is_built_in() && GIVE_WAY.contains(&it.name()) && own.iter().any(|name| name == it.name()))
            });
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

    pub async fn select(&self, agent: &Agent, is_subagent: bool, has_person: bool, wait: bool) -> Selection {
        let has_person = has_person && !is_subagent;
        let is_usual = |entry: &Entry| self.is_usual(entry, has_person);
        let mut selection = match &agent.tools {
            ToolSet::Named(patterns) => {
                let may_name_server = |prefix: &str| {
                    let fixed = |pattern: &String| pattern.split('*').next().unwrap_or_default().to_owned();
                    patterns.iter().any(|it| {
                        it == "full" || it.starts_with(prefix) || (it.contains('*') && prefix.starts_with(&fixed(it)))
                    })
                };
                let mut all = self.all(&may_name_server, wait).await;
                all.items.retain(|entry| patterns.iter().any(|it| (it == "full" && is_usual(entry)) || entry.fits(it)));
                all
            }
            ToolSet::Full => {
                let mut all = self.all(&|_| true, wait).await;
                all.items.retain(is_usual);
                all
            }
            ToolSet::ReadOnly => self.read_only(),
        };
        let is_full = agent.tools == ToolSet::Full;
        // An object's methods come with a contract, which a script can look up and call.
        let has_objects = is_full && selection.items.iter().any(|entry| entry.name().contains('.'));
        let is_indexed =
            self.environment.config.settings.tools.index && selection.items.iter().any(|entry| !entry.is_shipped());
        if has_objects || is_indexed {
            selection.items.retain(|entry| entry.name() != "run_script");
            selection.items.extend(self.ready.items.iter().find(|entry| entry.name() == "run_script").cloned());
        }
        let is_withheld = |entry: &Entry| {
            (is_subagent && entry.name() == "run_agent")
                || self.environment.config.settings.permissions.deny_tools.iter().any(|pattern| entry.fits(pattern))
                || agent.disallowed_tools.iter().any(|pattern| entry.fits(pattern))
        };
        selection.items.retain(|entry| !is_withheld(entry));
        self.match_companions(&mut selection.items, agent).await;
        selection
    }

    /// `apply_patch` and `send_input` do what other tools do, so an agent has them exactly when it has those.
    async fn match_companions(&self, tools: &mut Vec<Entry>, agent: &Agent) {
        for (name, needed) in [("apply_patch", &["edit_file", "write_file"][..]), ("send_input", &["start_process"])] {
            let has = |name: &&str| tools.iter().any(|entry| entry.is_built_in() && entry.name() == *name);
            let is_named = matches!(&agent.tools, ToolSet::Named(names) if names.iter().any(|it| it == name));
            if !needed.iter().all(has) && !is_named {
                tools.retain(|entry| !(entry.is_built_in() && entry.name() == name));
            } else if !has(&name) {
                let is_allowed = |entry: &&Entry| agent.disallowed_tools.iter().all(|pattern| !entry.fits(pattern));
                let built_in =
                    self.local().await.items.iter().find(|entry| entry.is_built_in() && entry.name() == name);
                tools.extend(built_in.filter(is_allowed).cloned());
            }
        }
    }

    /// Whether `full` includes it. `read_skill` would only cost tokens with no skill to read.
    fn is_usual(&self, entry: &Entry, has_person: bool) -> bool {
        match entry.name() {
            "run_script" => false,
            // The shipped skills are about working with a person.
            "read_skill" => self.has_own_skills || (self.has_skills && has_person),
            _ => {
                has_person
                    || !self.of_extensions.iter().any(|it| it.needs_person && Arc::ptr_eq(&it.entry.tool, &entry.tool))
            }
        }
    }

    fn read_only(&self) -> Selection {
        let reads = |entry: &&Entry| {
            entry.is_built_in() && built_in::READ_ONLY.contains(&entry.name()) && self.is_usual(entry, false)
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
