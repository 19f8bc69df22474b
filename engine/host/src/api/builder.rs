//! Describes an engine before it is built.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use rhagent_config::{Relocation, Roots};
use rhagent_core::script::{Package, Printer};
use rhagent_core::{Agent, Approval, ApprovalRequest, Approver, Budget, Choices, Model, Tool};
use rhagent_tools::Buffers;

/// What an [`Engine`](crate::Engine) is made of. With nothing set, it has the shipped roster, policy and tools, and works in the
/// current folder with keys from the environment.
///
/// ```
/// use rhagent::{Agent, Engine};
///
/// let engine = Engine::builder()
///     .agent(Agent::new("critic", "Find the flaw."))
///     .script("policy", r#"fn on_tool(request) { if request.tag == "observation" { allow() } else { confirm() } }"#)
///     .approve(async |request| request.tool != "run_shell")
///     .build()?;
/// assert!(engine.agents().iter().any(|agent| agent.name == "critic"));
/// # Ok::<(), rhagent::Error>(())
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct Builder {
    pub roots: Roots,
    pub relocation: Option<Relocation>,
    /// Scripts can decide, and can do nothing: what they write is dropped, and they lack the rest.
    pub is_dry_run: bool,
    pub trust_project: bool,
    /// Write roots beside the configured ones.
    pub folders: Vec<PathBuf>,
    /// A person is at a terminal or in an editor.
    pub is_attended: bool,
    pub config: Option<String>,
    pub controls: Choices,
    pub budget: Budget,
    pub extensions: Vec<PathBuf>,
    /// Shipped extensions to leave out, unless the user has overridden them.
    pub without: &'static [&'static str],
    /// Native functions that a front end adds to some scripts, for `doc` and `check` to know of.
    pub packages: Vec<&'static Package>,
    pub custom_model: Option<Arc<dyn Model>>,
    /// The custom model serves every name, so that no provider is contacted.
    pub offline: bool,
    pub tools: Vec<Arc<dyn Tool>>,
    pub agents: Vec<Agent>,
    pub scripts: HashMap<String, String>,
    pub functions: Vec<Arc<rhai::Module>>,
    pub printer: Option<Printer>,
    pub buffers: Option<Arc<dyn Buffers>>,
}

impl Builder {
    /// The default model, as `PROVIDER:ID` or an alias.
    pub fn model(mut self, name: impl Into<String>) -> Self {
        self.controls.model = Some(name.into());
        self
    }

    /// A model of your own, which serves whenever none is named.
    pub fn custom_model(self, model: impl Model + 'static) -> Self {
        Self { custom_model: Some(Arc::new(model)), ..self }
    }

    /// Adds a tool, which `full` agents get and others can name.
    pub fn tool(mut self, tool: impl Tool + 'static) -> Self {
        self.tools.push(Arc::new(tool));
        self
    }

    /// Adds an agent, or replaces the one of its name.
    pub fn agent(mut self, agent: Agent) -> Self {
        self.agents.push(agent);
        self
    }

    /// Adds a script, such as `policy` or `std/shell`, as a file in the home's `scripts/` would. A name such as
    /// `extensions/lint` adds an extension.
    pub fn script(mut self, name: impl Into<String>, text: impl Into<String>) -> Self {
        self.scripts.insert(name.into(), text.into());
        self
    }

    /// Gives scripts and hooks the functions of a Rhai module. Scripts that a model writes do not get them.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> rhagent::Result<()> {
    /// let mut module = rhagent::rhai::Module::new();
    /// module.set_native_fn("double", |number: i64| Ok(2 * number));
    /// let engine = rhagent::Engine::builder().functions(module).build()?;
    /// assert_eq!(engine.eval("double(21)").await?, 42);
    /// # Ok(()) }
    /// ```
    pub fn functions(mut self, module: rhai::Module) -> Self {
        self.functions.push(Arc::new(module));
        self
    }

    /// Answers the calls that the policy wants confirmed. Without it they are refused, and the run ends `blocked`.
    pub fn approve<F>(mut self, callback: impl Fn(ApprovalRequest) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output: Into<Approval>> + Send,
    {
        self.controls.approver = Some(Approver::callback(callback));
        self
    }

    /// Takes each line that a script prints. Without it, they are dropped.
    pub fn on_print(self, callback: impl Fn(&str) + Send + Sync + 'static) -> Self {
        Self { printer: Some(Arc::new(move |_, line| callback(line))), ..self }
    }

    /// The approval mode, over the configured one: `normal`, `auto-edit`, `accept-all` or one of an extension's.
    pub fn mode(mut self, name: impl Into<String>) -> Self {
        self.controls.mode = Some(name.into());
        self
    }

    /// Approves every call that the policy does not deny, as `--yes` does.
    pub fn approve_all(mut self) -> Self {
        self.controls.approver = Some(Approver::Yes);
        self.mode("accept-all")
    }

    /// How hard models reason by default, such as `low` or `high`.
    pub fn effort(mut self, effort: impl Into<String>) -> Self {
        self.controls.effort = Some(effort.into());
        self
    }

    /// A budget that every run counts against.
    pub fn budget(self, budget: Budget) -> Self {
        Self { budget, ..self }
    }

    /// Loads an extension from a file, or from a folder with an `extension.rhai`.
    pub fn extension(mut self, path: impl Into<PathBuf>) -> Self {
        self.extensions.push(path.into());
        self
    }

    /// Begins runs without the MCP servers that are still starting, as suits a person who is waiting.
    pub fn skip_slow_servers(mut self) -> Self {
        self.controls.skips_slow_servers = Some(true);
        self
    }

    /// Settings in the form of `config.toml`, laid over any that are read.
    pub fn config(self, toml: impl Into<String>) -> Self {
        Self { config: Some(toml.into()), ..self }
    }

    /// The folder to work in.
    pub fn cwd(mut self, folder: impl Into<PathBuf>) -> Self {
        self.roots.cwd = Some(folder.into());
        self
    }

    /// Reads a home: its config, keys, agents, skills, tools and scripts.
    pub fn home(mut self, folder: impl Into<PathBuf>) -> Self {
        self.roots.home = Some(folder.into());
        self
    }

    /// Reads the project around the working folder. What it supplies still needs the user's `rhagent trust`.
    pub fn read_project(mut self) -> Self {
        self.roots.project = true;
        self
    }

    /// Reads the project, and approves what it holds now, for this engine alone.
    pub fn trust_project(self) -> Self {
        Self { trust_project: true, ..self.read_project() }
    }

    /// Where saved conversations, approvals and tools' state are kept, in place of the user's state folder.
    pub fn state_dir(mut self, folder: impl Into<PathBuf>) -> Self {
        self.roots.state = Some(folder.into());
        self
    }
}
