//! The tools, prompts and resources of the configured MCP servers.
//!
//! No server starts before it is needed, and one that fails harms no other.

mod cache;
mod content;
mod elicitation;
mod faults;
mod listing;
mod names;
pub mod oauth;
mod output;
mod process;
mod server;
mod session;
mod sse;
mod target;
mod web;

use std::path::PathBuf;
use std::sync::Arc;

use futures::future::join_all;
use rhagent_config::Config;
use rhagent_core::{Error, Loaded, Origin, Result, Tool};
use rhagent_http::Http;
use rhagent_sandbox::process::Children;
use serde::Serialize;
use server::Server;

/// Every configured server, with the session of each that is running.
pub struct Servers {
    config: Arc<Config>,
    /// One for each of `config.servers`, and `None` for those that must not start.
    active: Vec<Option<Arc<Server>>>,
}

/// One server's definition, and how it is doing.
#[derive(Debug, Clone, Serialize)]
pub struct ServerStatus {
    pub name: String,
    pub source: Origin,
    pub path: PathBuf,
    /// `stdio` or `http`.
    pub transport: &'static str,
    /// The command line or the URL, with `${VAR}` unexpanded.
    pub target: String,
    pub approved: bool,
    pub shadowed: bool,
    /// `connected`, `idle`, `starting`, `failed`, `disabled`, `shadowed` or `unapproved`.
    pub status: &'static str,
    /// How many tools it has, if that is known.
    pub tools: Option<usize>,
    pub error: Option<String>,
    /// Its prompts and the URIs of its first resources, as far as they are known.
    pub prompts: Vec<serde_json::Value>,
    pub resources: Vec<String>,
}

impl Servers {
    /// Starts nothing. A server of `previous` whose definition is unchanged keeps its session.
    pub fn new(config: &Arc<Config>, http: &Arc<Http>, children: &Children, previous: Option<&Servers>) -> Self {
        let names: Vec<&str> = config.servers.iter().filter(|it| it.is_active()).map(|it| it.name.as_str()).collect();
        let server = |definition: &rhagent_config::Server| {
            let prefix = names::prefix(&definition.name, &names);
            let kept = previous.into_iter().flat_map(Self::servers).find(|old| old.serves(definition, &prefix, config));
            match kept {
                Some(old) => {
                    old.adopt(config);
                    old.clone()
                }
                None => Arc::new(Server::new(definition, prefix, config, http, children)),
            }
        };
        let active = config.servers.iter().map(|it| it.is_active().then(|| server(it))).collect();
        Self { config: config.clone(), active }
    }

    /// The tools of each server whose prefix, such as `linear__`, is `wanted`.
    ///
    /// A server whose tools are not yet known is started. Without `wait`, they come in a later call.
    pub async fn tools(&self, wanted: &(dyn Fn(&str) -> bool + Sync), wait: bool) -> Loaded<Arc<dyn Tool>> {
        let servers: Vec<&Arc<Server>> = self.servers().filter(|server| server.is_wanted(wanted)).collect();
        servers.iter().for_each(|server| server.learn_tools());
        let mut loaded = Loaded::default();
        for server in servers {
            if wait {
                server.wait_for_tools().await;
            }
            loaded.extend(server.tools());
        }
        loaded
    }

    /// Whether a tool's server runs on this machine, where it can write the project's files.
    pub fn is_local(&self, tool: &str) -> bool {
        let mut all = self.config.servers.iter().zip(&self.active);
        all.any(|(definition, server)| {
            definition.settings.url.is_none() && server.as_ref().is_some_and(|it| tool.starts_with(it.prefix()))
        })
    }

    /// The name and the instructions of each server that has one of `tools`.
    pub fn instructions(&self, tools: &[&str]) -> Vec<(String, String)> {
        let used = self.servers().filter(|server| tools.iter().any(|tool| tool.starts_with(server.prefix())));
        used.filter_map(|server| server.instructions()).collect()
    }

    /// The state of every definition. With `connect`, each server that may start is started first.
    pub async fn statuses(&self, connect: bool) -> Vec<ServerStatus> {
        if connect {
            join_all(self.servers().map(|server| async move {
                // A failure is kept in the server's state, which is read below.
                let _ = server.session().await;
                server.wait_for_tools().await;
            }))
            .await;
        }
        let status = |(definition, server): (&rhagent_config::Server, &Option<Arc<Server>>)| {
            let (status, tools, error) = match server {
                Some(server) => server.status(),
                None if !definition.approved => ("unapproved", None, None),
                None if definition.shadowed => ("shadowed", None, None),
                None => ("disabled", None, None),
            };
            let offer = server.as_ref().map(|server| server.offer()).unwrap_or_default();
            ServerStatus {
                name: definition.name.clone(),
                source: definition.origin,
                path: definition.file.clone(),
                transport: if definition.settings.url.is_some() { "http" } else { "stdio" },
                target: self.config.keys.mask(&target::as_written(&definition.settings)).into_owned(),
                approved: definition.approved,
                shadowed: definition.shadowed,
                status,
                tools,
                error: error.map(|error| error.to_string()),
                prompts: offer.prompts.clone(),
                resources: offer.resources.clone(),
            }
        };
        self.config.servers.iter().zip(&self.active).map(status).collect()
    }

    /// The server of this name that may start.
    pub fn named(&self, name: &str) -> Result<&Arc<Server>> {
        let all = || self.config.servers.iter().zip(&self.active);
        if let Some(server) = all().find_map(|(it, server)| server.as_ref().filter(|_| it.name == name)) {
            return Ok(server);
        }
        Err(match all().find(|(it, _)| it.name == name) {
            Some((it, _)) if !it.approved => {
                Error::config(format!("the server `{name}` is not approved")).help("review it with `rhagent trust`")
            }
            Some((it, _)) => Error::config(format!("the server `{name}` is disabled")).in_file(&it.file),
            None => Error::unknown("server", name, all().map(|(it, _)| it.name.as_str())),
        })
    }

    /// Ends every session and the processes behind them. Call it before the runtime stops.
    pub async fn shutdown(&self) {
        join_all(self.servers().map(|server| server.stop())).await;
    }

    fn servers(&self) -> impl Iterator<Item = &Arc<Server>> {
        self.active.iter().flatten()
    }
}
