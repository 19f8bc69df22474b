//! The handle that a program or a front end holds.

use rhagent_core::Background;
use std::sync::Arc;

use parking_lot::RwLock;
use rhagent_config::Config;
use rhagent_core::script::{self, Extensions, Host, Invocation, Library, Privileges};
use rhagent_core::{
    Agent, Choices, Contract, Controls, Conversation, DirectCall, Entry, Error, Event, Output, Problem, Result, Run,
    RunOptions, Runtime, Source, ToolCall, ToolSet,
};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::builder::Builder;
use super::load::{Services, Snapshot};
use super::problems;
use crate::parts::Parts;
use crate::project::{Workspace, new_workspace};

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
    pub(super) services: Arc<Services>,
    loaded: Arc<RwLock<Snapshot>>,
}

impl Builder {
    /// Loads it. Broken settings, a broken policy or a broken extension fail here; other faults are in
    /// [`Engine::problems`].
    pub fn build(self) -> Result<Engine> {
        let services = Arc::new(Services::new(self)?);
        Ok(Engine { loaded: Arc::new(services.load(None)?.into()), services })
    }
}

impl Engine {
    /// Begins to describe an engine.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// Starts a run with no past. It fails here only if it cannot begin, as with an unknown agent or no key.
    ///
    /// # Panics
    /// Outside a Tokio runtime.
    pub fn run(&self, prompt: impl Into<String>, options: RunOptions) -> Result<Run> {
        Conversation::run_once(self.source(), &self.services.controls, prompt, options)
    }

    /// Fails as [`run`](Self::run) would with these options, and starts nothing.
    pub fn check(&self, options: &RunOptions) -> Result<()> {
        self.runtime().resolve(options).map(drop)
    }

    /// Fails if a name in the set fits no tool. No server is started.
    pub async fn check_tools(&self, set: &ToolSet) -> Result<()> {
        let (ToolSet::Named(patterns), runtime) = (set, self.parts()) else { return Ok(()) };
        let tools = &runtime.toolbox.local().await.items;
        let unknown = patterns.iter().find(|pattern| !problems::is_known_tool(&runtime, tools, pattern));
        unknown.map_or(Ok(()), |unknown| Err(Error::unknown("tool", unknown, tools.iter().map(Entry::name))))
    }

    /// Begins a conversation that lives in memory.
    pub fn conversation(&self) -> Conversation {
        Conversation::new(self.source(), &self.controls_of_one_user(), false)
    }

    /// Begins a conversation that is written to the state folder as it goes.
    pub fn saved_conversation(&self) -> Conversation {
        Conversation::new(self.source(), &self.controls_of_one_user(), true)
    }

    /// Opens a saved conversation, or with `None` the project's latest. One process at a time may hold it.
    pub fn resume(&self, id: Option<&str>) -> Result<Conversation> {
        Conversation::resume(self.source(), &self.controls_of_one_user(), id)
    }

    /// Makes a private copy of the project as it is now. [`RunOptions::workspace`] puts a run in it.
    pub async fn workspace(&self) -> Result<Workspace> {
        new_workspace(DirectCall::new("program"), self.runtime()).await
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
        self.call_tool_with(name, args, RunOptions::new(), drop).await
    }

    /// Like [`call_tool`](Self::call_tool), showing each event. The options' `tools` limit what can be called, and
    /// their `agent` is the name that the policy sees.
    pub async fn call_tool_with(
        &self,
        name: &str,
        args: Value,
        options: RunOptions,
        on_event: impl Fn(Event) + Send + Sync + 'static,
    ) -> Result<Output> {
        let ToolCall { args, malformed: None, .. } = ToolCall::new(name, args) else {
            return Err(Error::config("the arguments must be a JSON object"));
        };
        let call = DirectCall::new(options.agent.as_deref().unwrap_or("program"));
        let _ends_with_this_future = call.cancel.clone().drop_guard();
        DirectCall { options, events: Arc::new(on_event), ..call }.run(self.runtime(), name, args).await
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
    pub async fn eval_with(&self, code: &str, options: RunOptions) -> Result<Value> {
        let (mut invocation, ast) = (self.invocation(CancellationToken::new()), self.library().compile("eval", code)?);
        invocation.start_runs_from(options);
        let invocation = Arc::new(invocation);
        let evaluate = move |it: &Arc<Invocation>| match it.evaluate(&it.engine(), &mut rhai::Scope::new(), &ast) {
            Err(_) if it.exit_code().is_some() => Ok(Value::Null),
            last => script::to_json(&last?).map_err(Error::failed),
        };
        invocation.on_thread(evaluate).await
    }

    /// The agents that can be run.
    pub fn agents(&self) -> Vec<Arc<Agent>> {
        self.parts().catalog.agents.in_effect().cloned().collect()
    }

    /// The tools that can be called. Servers whose tools are not yet known are started.
    pub async fn tools(&self) -> Vec<Arc<Contract>> {
        self.parts()
            .toolbox
            .all(&|_| true, true)
            .await
            .items
            .iter()
            .map(|entry| entry.tool.contract().clone())
            .collect()
    }

    /// The tools that an agent with this set gets, and why any are missing.
    pub async fn tools_in(&self, set: &ToolSet) -> (Vec<Arc<Contract>>, Vec<Problem>) {
        let mut selection =
            self.parts().toolbox.select(&Agent::new("", "").tools(set.clone()), false, false, true).await;
        if let ToolSet::Named(patterns) = set {
            let fits_none =
                |pattern: &&String| *pattern != "full" && !selection.items.iter().any(|it| it.fits(pattern));
            let unknown = |pattern| {
                Error::config(format!("no tool fits `{pattern}`")).help("`rhagent tools list` shows them all")
            };
            selection.problems.extend(patterns.iter().filter(fits_none).map(|pattern| unknown(pattern).warning()));
        }
        (selection.items.iter().map(|entry| entry.tool.contract().clone()).collect(), selection.problems)
    }

    /// What was wrong in the definitions, and so was left out or read with a doubt.
    pub async fn problems(&self) -> Vec<Problem> {
        let loaded = self.loaded.read().clone();
        problems::of(&loaded).await
    }

    /// Reads settings, scripts, extensions, agents, skills and tools afresh. If that fails, the engine stays as it was.
    pub fn reload(&self) -> Result<()> {
        let fresh = self.services.load(Some(&self.parts()))?;
        let old = std::mem::replace(&mut *self.loaded.write(), fresh);
        // What calls outside any conversation have started.
        old.runtime.memory.get::<Background>().close();
        Ok(())
    }

    /// Makes a folder a write root, from the next reload on. Gives its real path.
    #[doc(hidden)]
    pub fn add_folder(&self, path: &str) -> Result<String> {
        let real =
            rhagent_config::expand_path(path, &self.config().paths.cwd).canonicalize().ok().filter(|it| it.is_dir());
        let real = real.ok_or_else(|| Error::failed(format!("there is no folder {path}")))?;
        self.services.folders.lock().push(real.clone());
        Ok(real.display().to_string())
    }

    /// Closes servers' sessions, and ends every child.
    pub async fn shutdown(&self) {
        self.runtime().closings.close_all().await;
        self.runtime().memory.get::<Background>().close();
        self.parts().toolbox.servers.shutdown().await;
        self.services.children.end_all();
    }

    /// A script's run with the whole API, ended by `cancel`.
    pub fn invocation(&self, cancel: CancellationToken) -> Invocation {
        Invocation::new(self.library(), Privileges::Live(Arc::new(self.clone())), cancel)
    }

    pub fn runtime(&self) -> Arc<Runtime> {
        self.loaded.read().runtime.clone()
    }

    pub fn parts(&self) -> Arc<Parts> {
        Parts::of(&self.runtime())
    }

    pub fn library(&self) -> Arc<Library> {
        self.extensions().library.clone()
    }

    pub fn extensions(&self) -> Arc<Extensions> {
        self.loaded.read().extensions.clone()
    }

    pub fn config(&self) -> Arc<Config> {
        self.parts().config.clone()
    }

    /// A program may serve a different person in each conversation.
    fn controls_of_one_user(&self) -> Controls {
        self.services.controls.with(Choices { owner: Some(fastrand::u64(..)), ..Choices::default() })
    }

    fn source(&self) -> Source {
        let engine = self.clone();
        Arc::new(move || engine.runtime())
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
        f.debug_struct("Engine").field("cwd", &self.parts().config.paths.cwd).finish_non_exhaustive()
    }
}
