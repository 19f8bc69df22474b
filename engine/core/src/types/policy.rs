//! Who decides whether work may go ahead: the policy first, then the user.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Arguments, Effects, Gate, Tag, Usage};

/// A call, as the policy sees it.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ToolRequest {
    pub tool: String,
    pub args: Arguments,
    pub gate: Gate,
    pub tag: Tag,
    pub agent: String,
    pub mode: String,
    pub interactive: bool,
    pub read_only: bool,
    /// The command already ran confined, and the sandbox refused something.
    pub blocked: bool,
    /// A rule or a hook wants approval, whatever else allows the call. Only `on_confirm` is told.
    pub must_ask: bool,
    /// The file it would write, with links resolved: relative to the project when inside it.
    pub path: Option<String>,
    /// Protected paths that are links to that file, or to a folder above it.
    pub aliases: Vec<String>,
    pub effects: Effects,
    #[serde(default)]
    pub subagent: bool,
    pub root: String,
    pub cwd: String,
    pub usage: Usage,
    pub cost: Option<f64>,
    /// Set when a script tries to change `args` here, which has no effect.
    #[serde(skip)]
    pub was_assigned: Arc<AtomicBool>,
}

/// The policy's verdict on a call.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Decision {
    Allow,
    Confirm,
    Confine(Confinement),
    Deny(String),
}

/// What the kernel holds a command to.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Confinement {
    ReadOnly,
    Sandbox(Arc<Grant>),
}

impl Confinement {
    pub fn may_write(&self) -> bool {
        matches!(self, Self::Sandbox(grant) if !grant.write.is_empty())
    }
}

/// What a command in the sandbox may do besides reading.
#[derive(Debug, Default, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Grant {
    pub write: Vec<String>,
    pub hosts: Vec<String>,
    /// Folders whose changes are thrown away, each by the variable that can name another.
    pub caches: std::collections::BTreeMap<String, String>,
    /// The credentials that it may read, and the secret variables that it gets.
    pub read: Vec<String>,
    pub env: Vec<String>,
    pub git: GitAccess,
}

/// Whether a command may write git's objects, refs, logs and index. None may write its hooks or settings.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GitAccess {
    #[default]
    Read,
    /// If the user agrees, before it starts.
    Ask,
    Write,
}

impl std::fmt::Display for Decision {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Allow => f.write_str("allow()"),
            Self::Confirm => f.write_str("confirm()"),
            Self::Confine(Confinement::ReadOnly) => f.write_str("confine()"),
            Self::Confine(Confinement::Sandbox(grant)) => write!(f, "confine(#{})", serde_json::json!(grant)),
            Self::Deny(reason) => write!(f, "deny({reason})"),
        }
    }
}

/// A task on its way to a subagent.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Dispatch {
    pub agent: String,
    pub task: String,
    pub model: Option<String>,
    pub max_steps: Option<u32>,
}

/// A call that waits for a person's yes or no.
#[derive(Debug, Clone, Serialize)]
pub struct ApprovalRequest {
    /// The call's id, as in its events.
    pub id: String,
    /// The agent that asks.
    pub agent: String,
    /// The tool's name.
    pub tool: String,
    /// Its arguments.
    pub args: Arguments,
    /// The file that it would write, with links resolved.
    pub path: Option<String>,
    /// The change that it would make there, as a unified diff.
    pub diff: Option<String>,
    /// The command has already run read-only, and the sandbox refused something.
    pub blocked: bool,
    #[serde(skip)]
    pub requester: u64,
}

/// A person's answer to an [`ApprovalRequest`].
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Approval {
    /// Run it.
    Allow,
    /// Do not run it. The model is told the reason, which may be empty.
    Decline(String),
}

impl From<bool> for Approval {
    fn from(allowed: bool) -> Self {
        if allowed { Self::Allow } else { Self::Decline(String::new()) }
    }
}

/// A form that a tool puts to the user.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Question {
    /// What is being asked.
    pub title: String,
    /// More about it.
    pub description: Option<String>,
    /// What to fill in.
    pub fields: Vec<Field>,
}

/// One entry of a [`Question`].
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Field {
    /// Its key among the answer's values.
    pub name: String,
    /// `text`, `secret`, `select`, `multiselect` or `confirm`.
    pub kind: String,
    /// What to show beside it.
    pub label: Option<String>,
    /// The choices of a select.
    pub options: Vec<String>,
    /// Its value when left alone.
    pub default: Value,
    /// Whether it may be left empty.
    pub required: bool,
}

/// What came of a [`Question`].
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "status", content = "values", rename_all = "snake_case")]
pub enum Answer {
    /// The user filled it in.
    Submitted(Arguments),
    /// The user dismissed it.
    Cancelled,
    /// Nobody was there.
    Undeliverable,
}
