//! The definition of an agent, wherever it was written.

use std::path::PathBuf;

use serde::{Serialize, Serializer};

/// Where a definition came from. A later origin wins a name from an earlier one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Origin {
    /// Shipped with rhagent.
    BuiltIn,
    /// The user's home, or a folder that its config names.
    Home,
    /// The project, so it needs approval.
    Project,
    /// The program or script that is running.
    Program,
}

/// The tools that an agent may call.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum ToolSet {
    /// The built-in tools that read, and a shell that the operating system confines.
    #[default]
    ReadOnly,
    /// Every tool but `run_script`, each behind its gate.
    Full,
    /// The tools with these names, in which `*` stands for any text. Each keeps its gate.
    Named(Vec<String>),
}

impl ToolSet {
    /// The tools with these names or patterns.
    pub fn named(names: impl IntoIterator<Item: Into<String>>) -> Self {
        Self::Named(names.into_iter().map(Into::into).collect())
    }
}

impl Serialize for ToolSet {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::ReadOnly => serializer.serialize_str("read-only"),
            Self::Full => serializer.serialize_str("full"),
            Self::Named(names) => names.serialize(serializer),
        }
    }
}

/// A prompt, a tool set and a model under a name.
///
/// ```
/// use rhagent::{Agent, ToolSet};
///
/// let critic = Agent::new("critic", "Find the flaw.").tools(ToolSet::named(["read_file", "search"]));
/// assert_eq!(critic.name, "critic");
/// ```
#[derive(Debug, Clone, Serialize)]
pub struct Agent {
    /// What it is called.
    pub name: String,
    /// What it is good for, as other agents read it.
    pub description: String,
    /// Its instructions.
    pub prompt: String,
    /// What it may call.
    pub tools: ToolSet,
    /// Names and patterns taken out of `tools`.
    pub disallowed_tools: Vec<String>,
    /// Its model, or `None` for the caller's.
    pub model: Option<String>,
    /// Its limit on turns, or `None` for the configured one.
    pub max_steps: Option<u32>,
    /// As a subagent it works in a workspace of its own, which is applied when it is done.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub workspace: bool,
    /// Where it came from.
    #[serde(rename = "source")]
    pub origin: Origin,
    /// The file that defines it.
    pub path: Option<PathBuf>,
}

impl Agent {
    /// A read-only agent that uses its caller's model.
    pub fn new(name: impl Into<String>, prompt: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            description: String::new(),
            prompt: prompt.into(),
            tools: ToolSet::ReadOnly,
            disallowed_tools: Vec::new(),
            model: None,
            max_steps: None,
            workspace: false,
            origin: Origin::Program,
            path: None,
        }
    }

    /// Sets what it is good for.
    pub fn description(self, description: impl Into<String>) -> Self {
        Self { description: description.into(), ..self }
    }

    /// Sets what it may call.
    pub fn tools(self, tools: ToolSet) -> Self {
        Self { tools, ..self }
    }

    /// Sets its model, as `PROVIDER:ID` or an alias.
    pub fn model(self, model: impl Into<String>) -> Self {
        Self { model: Some(model.into()), ..self }
    }
}
