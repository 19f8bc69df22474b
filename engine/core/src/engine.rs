//! An engine of the core alone: the program's own model, tools and Rhai hooks, behind the gate.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;

use crate::conversation::handle::{Conversation, Source};
use crate::conversation::run::Run;
use crate::runtime::controls::{Approver, Choices, Controls};
use crate::runtime::loaded::Runtime;
use crate::runtime::options::{MAIN, RunOptions};
use crate::runtime::traits::Toolbox;
use crate::script::{Extensions, Library, natives};
use crate::types::text::cap;
use crate::types::{
    Agent, Approval, ApprovalRequest, CoreConfig, Delta, Entry, Limits, Loaded, Model, ModelError, Models, Output,
    Progress, Registry, Reply, Report, Request, Result, ServedModel, Tool, ToolContext, ToolSet,
};

/// The shipped policy reads settings and shell commands, of which the core knows nothing.
const POLICY: &str = r#"fn on_tool(request) {
    if request.gate != "approve" || request.mode == "accept-all" { allow() } else { confirm() }
}"#;
/// The tokens that the model is taken to hold.
const WINDOW: u64 = 128_000;

/// Runs one agent, `main`, with one model. It reads and stores nothing, and asks the model once for each step.
#[derive(Clone)]
pub struct Engine(pub(crate) Arc<Runtime>);

/// What an [`Engine`] is made of.
#[must_use]
pub struct Builder {
    model: Arc<dyn Model>,
    prompt: String,
    tools: Vec<Entry>,
    scripts: HashMap<String, String>,
    choices: Choices,
}

impl Engine {
    /// Begins to describe an engine whose steps `model` answers.
    pub fn builder(model: impl Model + 'static) -> Builder {
        let (prompt, tools, choices) = Default::default();
        Builder { model: Arc::new(model), prompt, tools, scripts: [("policy".into(), POLICY.into())].into(), choices }
    }

    /// Starts a run with no past.
    pub fn run(&self, prompt: impl Into<String>, options: RunOptions) -> Result<Run> {
        Conversation::run_once(self.source(), &self.0.controls, prompt, options)
    }

    /// Begins a conversation that lives in memory.
    pub fn conversation(&self) -> Conversation {
        Conversation::new(self.source(), &self.0.controls, false)
    }

    fn source(&self) -> Source {
        let runtime = self.0.clone();
        Arc::new(move || runtime.clone())
    }
}

impl Builder {
    /// The agent's instructions.
    pub fn prompt(self, prompt: impl Into<String>) -> Self {
        Self { prompt: prompt.into(), ..self }
    }

    /// Adds a tool.
    pub fn tool(mut self, tool: impl Tool + 'static) -> Self {
        self.tools.push(Entry::new(tool, "program"));
        self
    }

    /// Adds a script: `extensions/NAME` for an extension, or `policy` or `context` for functions of those.
    pub fn script(mut self, name: impl Into<String>, text: impl Into<String>) -> Self {
        self.scripts.insert(name.into(), text.into());
        self
    }

    /// Answers the calls that the policy wants confirmed. Without it they are refused, and the run ends `blocked`.
    pub fn approve<F>(mut self, callback: impl Fn(ApprovalRequest) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output: Into<Approval>> + Send,
    {
        self.choices.approver = Some(Approver::callback(callback));
        self
    }

    /// Loads it. A broken script fails here.
    pub fn build(mut self) -> Result<Engine> {
        let config = Arc::new(CoreConfig::new(std::env::current_dir()?));
        let mut ids: Vec<String> =
            self.scripts.keys().filter(|name| name.starts_with("extensions/")).cloned().collect();
        ids.sort();
        let mut library = Library::new(config.clone(), natives::PACKAGES.iter().collect(), Arc::new(|_, _| {}));
        library.given = self.scripts;
        let extensions = Extensions::load(library.into(), &ids)?;
        for extension in extensions.named() {
            self.tools.extend(extension.tools(&extensions.library, &[])?.into_iter().map(|tool| tool.entry));
        }
        let mut agents = Registry::default();
        agents.add(Agent::new(MAIN, self.prompt).tools(ToolSet::Full), None, true, None);
        let (memory, budget, closings) = Default::default();
        Ok(Engine(Arc::new(Runtime {
            agents,
            models: Arc::new(OneModel(self.model)),
            toolbox: Arc::new(OwnTools(self.tools, config.clone())),
            project: None,
            hooks: Arc::new(extensions),
            parts: Arc::new(()),
            controls: Controls::default().with(self.choices),
            config,
            memory,
            budget,
            closings,
        })))
    }
}

struct OneModel(Arc<dyn Model>);

impl Models for OneModel {
    fn served(&self, _: Option<&str>) -> Result<Arc<dyn ServedModel>> {
        Ok(Arc::new(Self(self.0.clone())))
    }

    fn is_known(&self, name: &str) -> bool {
        name == self.name()
    }
}

#[async_trait]
impl ServedModel for OneModel {
    fn name(&self) -> &str {
        "custom"
    }

    fn window(&self) -> u64 {
        WINDOW
    }

    async fn reply(&self, request: Request<'_>, _: &Limits, report: Report<'_>) -> Result<Reply, ModelError> {
        let has_streamed = std::sync::Once::new();
        let pass_on = |delta| {
            if matches!(delta, Delta::Text(_)) {
                has_streamed.call_once(|| {});
            }
            report(Progress::Delta(delta));
        };
        let reply = self.0.respond(request, &pass_on).await?;
        has_streamed.call_once(|| report(Progress::Delta(Delta::Text(reply.text.clone()))));
        Ok(reply)
    }
}

struct OwnTools(Vec<Entry>, Arc<CoreConfig>);

#[async_trait]
impl Toolbox for OwnTools {
    async fn select(&self, agent: &Agent, _: bool, _: bool, _: bool) -> Loaded<Entry> {
        let is_granted = |entry: &&Entry| match &agent.tools {
            ToolSet::Full => true,
            ToolSet::Named(patterns) => patterns.iter().any(|pattern| entry.fits(pattern)),
            ToolSet::ReadOnly => false,
        };
        Loaded { items: self.0.iter().filter(is_granted).cloned().collect(), problems: Vec::new() }
    }

    async fn find(&self, _: Option<&str>, _: bool) -> Loaded<Entry> {
        Loaded { items: self.0.clone(), problems: Vec::new() }
    }

    fn fit(&self, outcome: Result<Output>, lines: Option<usize>, _: &ToolContext) -> Result<Output> {
        let (mut output, limits) = (outcome?, &self.1.limits);
        let text = cap(&output.text, lines.unwrap_or(limits.result_lines.get()), limits.result_bytes.get(), 0).into();
        let whole = std::mem::replace(&mut output.text, text);
        output.value.get_or_insert(whole.into());
        Ok(output)
    }
}
