//! The engine: the wiring of every other module, and the public API.

mod builder;
mod conversation;
mod notes;
mod problems;

use std::sync::Arc;

use parking_lot::RwLock;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

pub use builder::Builder;
pub use conversation::Conversation;
pub(crate) use problems::is_known_tool;

use crate::agent::{self, Chat, Controls, DirectCall, Run, RunOptions, Runtime};
use crate::catalog::Catalog;
use crate::config::{Config, Grants, Paths};
use crate::model::{Http, Models};
use crate::process::Children;
use crate::script::{self, Host, Invocation, Library, Privileges, ScriptPolicy};
use crate::tools::mcp::Servers;
use crate::tools::{Entry, Environment, Processes, Toolbox};
use crate::types::{Agent, Contract, Error, Loaded, Output, Problem, Result, ToolCall};

/// Runs agents, tools and scripts. Clones are handles to the same engine; two built apart share nothing.
///
/// Its children end when the last handle and the last run are dropped, or at [`shutdown`](Self::shutdown).
///
/// ```
/// # #[tokio::main] async fn main() -> rhagent::Result<()> {
/// let engine = rhagent::Engine::builder().build()?;
/// assert!(engine.tools().await.iter().any(|tool| tool.name == "read_file"));
/// engine.shutdown().await;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Engine {
    pub(crate) services: Arc<Services>,
    loaded: Arc<RwLock<(Arc<Runtime>, Arc<Library>)>>,
}

/// What a reload leaves as it is.
pub(crate) struct Services {
    builder: Builder,
    grants: Arc<Grants>,
    http: Arc<Http>,
    children: Children,
    pub processes: Arc<Processes>,
    pub controls: Arc<RwLock<Controls>>,
}

impl Services {
    fn load(&self, previous: Option<&Runtime>) -> Result<(Arc<Runtime>, Arc<Library>)> {
        let builder = &self.builder;
        let config =
            Arc::new(Config::load(Paths::find(&builder.roots)?, self.grants.clone(), builder.config.as_deref())?);
        let environment = Arc::new(Environment::new(config.clone(), self.children.clone()));
        let printer = builder.printer.clone().unwrap_or_else(|| Arc::new(|_, _| {}));
        let library =
            Arc::new(Library::new(environment.clone(), builder.scripts.clone(), builder.functions.clone(), printer));
        let policy = Arc::new(ScriptPolicy::load(library.clone())?);
        let catalog = Arc::new(Catalog::load(&config, policy.roster()?, &builder.agents));
        self.grants.seal();

        let mut items = vec![
            Entry::built_in(agent::run_agent_tool(&catalog)),
            Entry::built_in(script::run_script_tool(library.clone())),
        ];
        items.extend(builder.tools.iter().map(|tool| Entry { tool: tool.clone(), source: "program".into() }));
        let mut others = Loaded { items, problems: Vec::new() };
        others.extend(script::load_rhai_tools(&library));
        let servers =
            Servers::new(&config, &self.http, &self.children, previous.map(|runtime| &runtime.toolbox.servers));
        let toolbox = Toolbox::new(environment, &catalog, &self.http, &self.processes, servers, others);
        let models = Models::new(config.clone(), self.http.clone(), builder.custom_model.clone(), builder.offline);
        Ok((Arc::new(Runtime { config, catalog, models, toolbox, policy, controls: self.controls.clone() }), library))
    }
}

impl Engine {
    /// Begins to describe an engine.
    pub fn builder() -> Builder {
        Builder::default()
    }

    fn new(builder: Builder) -> Result<Self> {
        // Going on without it would drop its policy and rules unnoticed.
        if let Some(home) = builder.roots.home.as_ref().filter(|home| !home.is_dir()) {
            return Err(Error::config("no such folder").in_file(home));
        }
        let (grants, controls) =
            (Arc::new(Grants::new(builder.trust_project)), Arc::new(builder.controls.clone().into()));
        let (http, children, processes) = Default::default();
        let services = Arc::new(Services { builder, grants, http, children, processes, controls });
        Ok(Self { loaded: Arc::new(services.load(None)?.into()), services })
    }

    /// Starts a run with no past. It fails here only if it cannot begin, as with an unknown agent or no key.
    ///
    /// # Panics
    /// Outside a Tokio runtime.
    pub fn run(&self, prompt: impl Into<String>, options: RunOptions) -> Result<Run> {
        agent::start(&self.runtime(), prompt.into(), options)
    }

    /// Begins a conversation that lives in memory.
    pub fn conversation(&self) -> Conversation {
        Conversation::new(self, Chat::default())
    }

    /// Begins a conversation that is written to the state folder as it goes.
    pub fn saved_conversation(&self) -> Conversation {
        Conversation::new(self, Chat::saved(&self.runtime().config))
    }

    /// Opens a saved conversation, or with `None` the project's latest. One process at a time may hold it.
    pub fn resume(&self, id: Option<&str>) -> Result<Conversation> {
        Ok(Conversation::new(self, Chat::resume(&self.runtime().config, id)?))
    }

    /// Calls a tool through the gate, with a JSON object of arguments.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> rhagent::Result<()> {
    /// # let folder = tempfile::tempdir()?;
    /// std::fs::write(folder.path().join("notes.txt"), "teal")?;
    /// let engine = rhagent::Engine::builder().cwd(folder.path()).build()?;
    /// let output = engine.call_tool("read_file", serde_json::json!({ "path": "notes.txt" })).await?;
    /// assert!(output.text.contains("teal"));
    /// # Ok(()) }
    /// ```
    pub async fn call_tool(&self, name: &str, args: Value) -> Result<Output> {
        let ToolCall { args, malformed: None, .. } = ToolCall::new(name, args) else {
            return Err(Error::config("the arguments must be a JSON object"));
        };
        DirectCall::new("program").run(self.runtime(), name, args).await
    }

    /// Evaluates Rhai with the whole scripting API, and gives its last value. Dropping the future stops it.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> rhagent::Result<()> {
    /// let engine = rhagent::Engine::builder().build()?;
    /// assert_eq!(engine.eval(r#"agent("explore").name"#).await?, "explore");
    /// # Ok(()) }
    /// ```
    pub async fn eval(&self, code: &str) -> Result<Value> {
        self.eval_with(code, RunOptions::new()).await
    }

    /// Like [`eval`](Self::eval), with the options that the script's runs and calls start from.
    pub(crate) async fn eval_with(&self, code: &str, options: RunOptions) -> Result<Value> {
        let (mut invocation, ast) = (self.invocation(CancellationToken::new()), self.library().compile("eval", code)?);
        invocation.options = options;
        let invocation = Arc::new(invocation);
        let evaluate = move |it: &Arc<Invocation>| match it.evaluate(&it.engine(), &mut rhai::Scope::new(), &ast) {
            Err(_) if it.exit_code().is_some() => Ok(Value::Null),
            last => script::to_json(&last?).map_err(Error::failed),
        };
        invocation.on_thread(evaluate).await
    }

    /// The agents that can be run.
    pub fn agents(&self) -> Vec<Arc<Agent>> {
        self.runtime().catalog.agents.in_effect().cloned().collect()
    }

    /// The tools that can be called. Servers whose tools are not yet known are started.
    pub async fn tools(&self) -> Vec<Arc<Contract>> {
        self.runtime()
            .toolbox
            .all(&|_| true, true)
            .await
            .items
            .iter()
            .map(|entry| entry.tool.contract().clone())
            .collect()
    }

    /// What was wrong in the definitions, and so was left out or read with a doubt.
    pub async fn problems(&self) -> Vec<Problem> {
        problems::of(&self.runtime()).await
    }

    /// Reads settings, scripts, agents, skills and tools afresh. If that fails, the engine stays as it was.
    pub fn reload(&self) -> Result<()> {
        let fresh = self.services.load(Some(&self.runtime()))?;
        *self.loaded.write() = fresh;
        Ok(())
    }

    /// Closes servers' sessions, and ends every child.
    pub async fn shutdown(&self) {
        self.runtime().toolbox.servers.shutdown().await;
        self.services.children.end_all();
    }

    /// A script's run with the whole API, ended by `cancel`.
    pub(crate) fn invocation(&self, cancel: CancellationToken) -> Invocation {
        Invocation::new(self.library(), Privileges::Live(Arc::new(self.clone())), cancel)
    }

    pub(crate) fn runtime(&self) -> Arc<Runtime> {
        self.loaded.read().0.clone()
    }

    pub(crate) fn library(&self) -> Arc<Library> {
        self.loaded.read().1.clone()
    }
}

impl Host for Engine {
    fn runtime(&self) -> Arc<Runtime> {
        self.runtime()
    }

    fn library(&self) -> Arc<Library> {
        self.library()
    }

    fn reload(&self) -> Result<()> {
        self.reload()
    }
}

impl std::fmt::Debug for Engine {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Engine").field("cwd", &self.runtime().config.paths.cwd).finish_non_exhaustive()
    }
}
