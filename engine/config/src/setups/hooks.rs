//! Reads Claude Code's command hooks. The extension `claude-hooks` runs them.

use std::collections::BTreeMap;
use std::path::Path;

use rhagent_core::Error;
use rhagent_core::json::one_or_many;
use serde::Serialize;
use serde_json::Value;

use crate::rules::{self, Rule};

const EVENTS: &str =
    "SessionStart UserPromptSubmit PreToolUse PostToolUse Stop SubagentStop PreCompact Notification SessionEnd";

#[derive(Debug, Clone, Serialize)]
pub struct CommandHook {
    pub event: String,
    /// A regular expression.
    pub matcher: String,
    pub command: String,
    /// With these, the command is a program and no shell reads it.
    pub args: Option<Vec<String>>,
    pub timeout: Option<f64>,
    /// It is for calls that match one of these.
    pub only_if: Option<Vec<Rule>>,
    /// What it answers is not used.
    pub is_async: bool,
    pub env: BTreeMap<&'static str, String>,
}

impl CommandHook {
    pub fn line(&self) -> String {
        [&self.command].into_iter().chain(self.args.iter().flatten()).map(String::as_str).collect::<Vec<_>>().join(" ")
    }
}

impl std::fmt::Display for CommandHook {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let names = self.matcher.strip_prefix("^(?:").and_then(|it| it.strip_suffix(")$")).unwrap_or(&self.matcher);
        write!(f, "{}: {}", format!("{} {names}", self.event).trim_end(), self.line())
    }
}

/// The hooks of a `hooks` table, and what in it will not run.
pub fn read(table: &Value, file: &Path, env: &BTreeMap<&'static str, String>) -> (Vec<CommandHook>, Vec<Error>) {
    let (mut hooks, mut faults) = (Vec::new(), Vec::new());
    let mut fault = |why: String| faults.push(Error::config(why).in_file(file));
    for (event, groups) in table.as_object().into_iter().flatten() {
        if !EVENTS.split(' ').any(|known| known == event) {
            fault(format!("hooks for `{event}` do not run, since there is no such event here"));
            continue;
        }
        for group in one_or_many(groups) {
            let (Some(entries), Some(matcher)) = (group["hooks"].as_array(), pattern(&group["matcher"])) else {
                fault(format!("a hook for `{event}` does not run: it needs a list of `hooks`, and a plain `matcher`"));
                continue;
            };
            for entry in entries {
                let Some(command) = entry["command"].as_str().filter(|_| entry["type"] == "command") else {
                    fault(format!("a hook for `{event}` does not run, since its `type` is not `command`"));
                    continue;
                };
                let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
                hooks.push(CommandHook {
                    event: event.clone(),
                    matcher: matcher.clone(),
                    command: command.into(),
                    args: entry["args"].as_array().map(|args| args.iter().map(text).collect()),
                    timeout: entry["timeout"].as_f64().filter(|seconds| *seconds > 0.0),
                    // If the condition cannot be read, the hook runs: it may be a guard.
                    only_if: entry["if"].as_str().and_then(|rule| rules::parse(rule, None, true).ok()),
                    is_async: entry["async"] == true || entry["asyncRewake"] == true,
                    env: env.clone(),
                });
            }
        }
    }
    (hooks, faults)
}

/// A matcher is a list of exact names if it has only names and separators, and otherwise a regular expression.
fn pattern(matcher: &Value) -> Option<String> {
    let text = if matcher.is_null() { "" } else { matcher.as_str()?.trim() };
    if matches!(text, "" | "*") {
        Some(String::new())
    } else if text.chars().all(|c| c.is_ascii_alphanumeric() || "_-,| ".contains(c)) {
        Some(format!("^(?:{})$", text.split([',', '|']).map(str::trim).collect::<Vec<_>>().join("|")))
    } else {
        regex::Regex::new(text).ok().map(|_| text.into())
    }
}
