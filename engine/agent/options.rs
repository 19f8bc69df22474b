//! What can be asked of one run, over what its agent and the settings say.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::Runtime;
use super::schema::Schema;
use crate::model::ResolvedModel;
use crate::types::{Agent, Arguments, Error, Image, Place, Result, RunResult, ToolSet};

/// The agent that the user talks to.
pub(crate) const MAIN: &str = "main";

/// Told of a run's result, whoever reads its events.
type OnEnd = Arc<dyn Fn(&RunResult) + Send + Sync>;

/// Choices for one run. The default is the agent `main` as it is configured.
///
/// ```
/// let options = rhagent::RunOptions::new().agent("explore").max_steps(10);
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct RunOptions {
    pub(crate) agent: Option<String>,
    /// An agent that is in no roster.
    pub(crate) definition: Option<Arc<Agent>>,
    pub(crate) model: Option<String>,
    pub(crate) effort: Option<String>,
    pub(crate) tools: Option<ToolSet>,
    pub(crate) max_steps: Option<u32>,
    pub(crate) max_tokens: Option<u64>,
    pub(crate) timeout: Option<Duration>,
    pub(crate) schema: Option<Arc<Schema>>,
    pub(crate) images: Vec<Image>,
    pub(crate) place: Option<Place>,
    /// A budget shared with other runs.
    pub(crate) budget: Option<Arc<Budget>>,
    /// Wait for a provider that is down, as a batch does.
    pub(crate) waits_out_outages: bool,
    pub(crate) parent: Option<CancellationToken>,
    /// A number by which an embedding program knows this run's calls and approvals from those of its others.
    pub(crate) requester: u64,
    /// Ends the background processes that the run starts, which otherwise last as long as the engine.
    pub(crate) ends_processes: CancellationToken,
    pub(crate) on_end: Option<OnEnd>,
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

    /// The most turns with tools. One more, without them, lets the model sum up.
    pub fn max_steps(self, steps: u32) -> Self {
        Self { max_steps: Some(steps), ..self }
    }

    /// No request is sent once this many tokens are spent, subagents included.
    pub fn max_tokens(self, tokens: u64) -> Self {
        Self { max_tokens: Some(tokens), ..self }
    }

    /// Stops the run after this long, with the status `limit`.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// Makes the run end in JSON that is valid against this JSON Schema. It is the result's `data`.
    pub fn schema(self, schema: Value) -> Self {
        Self { schema: Some(Arc::new(Schema::new(schema))), ..self }
    }

    /// Like [`schema`](Self::schema), with the schema of a type that [`RunResult::parse`](crate::RunResult::parse) then gives.
    pub fn schema_of<T: schemars::JsonSchema>(self) -> Self {
        self.schema(schemars::schema_for!(T).to_value())
    }

    /// Attaches a picture to the prompt.
    pub fn image(mut self, image: Image) -> Self {
        self.images.push(image);
        self
    }

    /// Lays a map of options, as scripts and Python give them, over these. A null leaves an option as it is.
    pub(crate) fn with_fields(mut self, fields: &Arguments) -> Result<Self> {
        const NAMES: [&str; 9] =
            ["agent", "model", "effort", "tools", "max_steps", "max_tokens", "timeout_seconds", "schema", "images"];
        fn read<T: serde::de::DeserializeOwned>(name: &str, value: &Value) -> Result<T> {
            T::deserialize(value).map_err(|error| Error::config(format!("bad option `{name}`: {error}")))
        }
        for (name, value) in fields.iter().filter(|(_, value)| !value.is_null()) {
            self = match name.as_str() {
                "agent" => Self { definition: None, ..self }.agent(read::<String>(name, value)?),
                "model" => self.model(read::<String>(name, value)?),
                "effort" => self.effort(read::<String>(name, value)?),
                "tools" => self.tools(crate::catalog::tool_set(value)?),
                "max_steps" => self.max_steps(read(name, value)?),
                "max_tokens" => self.max_tokens(read(name, value)?),
                "timeout_seconds" => {
                    self.timeout(Duration::try_from_secs_f64(read(name, value)?).map_err(Error::config)?)
                }
                "schema" => self.schema(value.clone()),
                "images" => Self { images: read(name, value)?, ..self },
                _ => return Err(Error::unknown("option", name, NAMES)),
            };
        }
        Ok(self)
    }

    /// The agent as these options leave it, and its model. This is all that can keep a run from starting.
    pub(crate) fn resolve(&self, runtime: &Runtime) -> Result<(Arc<Agent>, Arc<ResolvedModel>)> {
        let mut agent = match &self.definition {
            Some(agent) => agent.clone(),
            None => runtime.find_agent(self.agent.as_deref().unwrap_or(MAIN))?,
        };
        if let Some(tools) = &self.tools {
            Arc::make_mut(&mut agent).tools = tools.clone();
        }
        self.schema.as_ref().map(|schema| schema.validator()).transpose()?;
        let own_model = agent.model.as_deref().filter(|model| runtime.models.is_known(model));
        let model = runtime.model(self.model.as_deref().or(own_model))?;
        Ok((agent, model))
    }
}

impl Runtime {
    pub fn find_agent(&self, name: &str) -> Result<Arc<Agent>> {
        let agents = &self.catalog.agents;
        agents.get("agent", name).cloned().map_err(|unknown| match agents.all.iter().any(|it| it.item.name == name) {
            true => Error::config(format!("the project's agent `{name}` is not approved"))
                .help("review it with `rhagent trust`"),
            false => unknown,
        })
    }
}

/// Tokens that some runs may spend between them.
pub(crate) struct Budget {
    limit: u64,
    spent: AtomicU64,
}

impl Budget {
    pub fn new(limit: u64) -> Self {
        Self { limit, spent: 0.into() }
    }

    pub fn spend(&self, tokens: u64) {
        self.spent.fetch_add(tokens, Relaxed);
    }

    pub fn is_spent(&self) -> bool {
        self.spent.load(Relaxed) >= self.limit
    }
}
