//! Other agents' permission rules and command hooks, in the form to which `scripts/setups` converts them.

use serde::{Deserialize, Deserializer, Serialize};

const KINDS: [&str; 7] = ["tool", "command", "read", "edit", "host", "agent", "skill"];

/// Under this name, serde does not try to borrow it from the input.
type Kind = &'static str;

#[derive(Debug, Default, Clone, Serialize, Deserialize)]
pub struct Rules {
    pub allow: Vec<Rule>,
    pub ask: Vec<Rule>,
    pub deny: Vec<Rule>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Rule {
    /// As it was written.
    pub text: String,
    /// What the pattern is for: `tool`, `command`, `read`, `edit`, `host`, `agent` or `skill`.
    #[serde(deserialize_with = "known_kind")]
    pub kind: Kind,
    /// A path's is a glob, either absolute or from the project's top.
    pub pattern: String,
}

fn known_kind<'de, D: Deserializer<'de>>(source: D) -> Result<Kind, D::Error> {
    let name = String::deserialize(source)?;
    KINDS.into_iter().find(|kind| *kind == name).ok_or_else(|| serde::de::Error::unknown_variant(&name, &KINDS))
}

impl Rules {
    pub fn is_empty(&self) -> bool {
        self.allow.is_empty() && self.ask.is_empty() && self.deny.is_empty()
    }

    pub fn extend(&mut self, other: &Self) {
        self.allow.extend_from_slice(&other.allow);
        self.ask.extend_from_slice(&other.ask);
        self.deny.extend_from_slice(&other.deny);
    }

    pub fn denied(&self, kind: &'static str) -> impl Iterator<Item = String> {
        self.deny.iter().filter(move |rule| rule.kind == kind).map(|rule| rule.pattern.clone())
    }
}

/// The extension `claude-hooks` runs these.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct CommandHook {
    pub event: String,
    /// A regular expression.
    pub matcher: String,
    pub command: String,
    /// With these, the command is a program and no shell reads it.
    pub args: Option<Vec<String>>,
    /// What only the scripts read.
    #[serde(flatten)]
    pub options: rhagent_core::Arguments,
}

impl CommandHook {
    pub fn line(&self) -> String {
        [&self.command].into_iter().chain(self.args.iter().flatten()).map(String::as_str).collect::<Vec<_>>().join(" ")
    }
}

/// Stored approvals are hashes of this text, so it must not change.
impl std::fmt::Display for CommandHook {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let names = self.matcher.strip_prefix("^(?:").and_then(|it| it.strip_suffix(")$")).unwrap_or(&self.matcher);
        write!(f, "{}: {}", format!("{} {names}", self.event).trim_end(), self.line())
    }
}
