//! What can be asked of one run, over what its agent and the settings say.

use crate::records::log::LoggedValues;
use crate::types::{Background, CoreConfig, Values};
use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::controls::Controls;
use super::schema::Schema;
use super::traits::{Tracker, Workplace};
use crate::records::budget::Budget;
use crate::records::journal::Journal;
use crate::records::log::Log;
use crate::types::{Agent, Image, Place, ToolSet};

/// The agent that the user talks to.
pub const MAIN: &str = "main";

/// Ties work that a hook starts to the run that the hook belongs to.
#[derive(Clone, Default)]
pub struct Scope {
    pub run: Option<String>,
    /// The conversations that pay for it.
    pub logs: Vec<Weak<Mutex<Log>>>,
    /// What watches that run's changes.
    pub tracker: Option<Arc<dyn Tracker>>,
    /// The extensions whose hooks it does not fire.
    pub muted: Vec<Arc<str>>,
    /// That of the top conversation, or of the script that has none.
    pub background: Option<Arc<Background>>,
}

impl Scope {
    /// What extensions keep with the top conversation.
    pub fn values(&self, config: Arc<CoreConfig>) -> Arc<dyn Values> {
        Arc::new(LoggedValues { log: self.logs.first().cloned().unwrap_or_default(), config, starting: false })
    }
}

/// Choices for one run. The default is the agent `main` as it is configured.
///
/// ```
/// let options = rhagent::RunOptions::new().agent("explore").max_steps(10);
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct RunOptions {
    pub agent: Option<String>,
    /// An agent that is in no roster.
    pub definition: Option<Arc<Agent>>,
    pub model: Option<String>,
    pub effort: Option<String>,
    pub tools: Option<ToolSet>,
    pub max_steps: Option<u32>,
    pub max_tokens: Option<u64>,
    pub max_cost: Option<f64>,
    pub timeout: Option<Duration>,
    pub schema: Option<Arc<Schema>>,
    pub images: Vec<Image>,
    /// What a summary should keep.
    pub focus: Option<String>,
    pub place: Option<Place>,
    pub workspace: Option<Arc<dyn Workplace>>,
    pub journal: Option<Arc<dyn Journal>>,
    /// Gives the file in which the run is saved.
    pub transcript: Option<Arc<dyn Fn() -> PathBuf + Send + Sync>>,
    pub budgets: Vec<Budget>,
    pub is_unattended: bool,
    /// It waits even for a provider that has never answered this engine.
    pub waits_from_the_start: bool,
    /// In place of the engine's.
    pub controls: Option<Controls>,
    pub scope: Scope,
    pub parent: Option<CancellationToken>,
    /// A number by which an embedding program knows this run's calls and approvals from those of its others.
    pub requester: u64,
    /// Ends the background processes that the run starts, which otherwise last as long as the engine.
    pub ends_processes: Option<CancellationToken>,
}

impl RunOptions {
    /// No choices yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// The agent to run, by name.
    pub fn agent(self, name: impl Into<String>) -> Self {
        Self { agent: Some(name.into()), ..self }
    }

    /// The model, as `PROVIDER:ID` or an alias.
    pub fn model(self, model: impl Into<String>) -> Self {
        Self { model: Some(model.into()), ..self }
    }

    /// How hard the model should reason, such as `low` or `high`.
    pub fn effort(self, effort: impl Into<String>) -> Self {
        Self { effort: Some(effort.into()), ..self }
    }

    /// Tools in place of the agent's own.
    pub fn tools(self, tools: ToolSet) -> Self {
        Self { tools: Some(tools), ..self }
    }

    /// The most steps with tools. One more, without them, lets the model sum up.
    pub fn max_steps(self, steps: u32) -> Self {
        Self { max_steps: Some(steps), ..self }
    }

    /// No request is sent once this many tokens are spent, subagents included.
    pub fn max_tokens(self, tokens: u64) -> Self {
        Self { max_tokens: Some(tokens), ..self }
    }

    /// No request is sent once this many dollars are spent, subagents included. The model's price must be known.
    pub fn max_cost(self, dollars: f64) -> Self {
        Self { max_cost: Some(dollars), ..self }
    }

    /// Also counts the run against a budget that other runs share.
    pub fn budget(mut self, budget: Budget) -> Self {
        self.budgets.push(budget);
        self
    }

    /// For one run of many: it waits for a provider that is down, and its background processes end with it.
    pub fn unattended(self) -> Self {
        Self { is_unattended: true, ..self }
    }

    /// Works in another checkout. The file tools write under `root`, and relative paths start from `cwd`.
    pub fn checkout(self, root: impl Into<PathBuf>, cwd: impl Into<PathBuf>) -> Self {
        let real = |path: PathBuf| path.canonicalize().unwrap_or(path);
        Self { place: Some(Place::new(real(root.into()), real(cwd.into()))), ..self }
    }

    /// Works in a private copy of the project.
    pub fn workspace(self, workspace: &(impl Workplace + Clone)) -> Self {
        Self { workspace: Some(Arc::new(workspace.clone())), ..self }
    }

    /// Stops the run after this long, with the status `limit`.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// Makes the run end in JSON that is valid against this JSON Schema. It is the result's `data`.
    pub fn schema(self, schema: Value) -> Self {
        Self { schema: Some(Arc::new(Schema::new(schema))), ..self }
    }

    /// Like [`schema`](Self::schema), with the schema of a type that [`RunResult::parse`](crate::types::RunResult::parse) then gives.
    pub fn schema_of<T: schemars::JsonSchema>(self) -> Self {
        self.schema(schemars::schema_for!(T).to_value())
    }

    /// Attaches an image to the prompt.
    pub fn image(mut self, image: Image) -> Self {
        self.images.push(image);
        self
    }
}
