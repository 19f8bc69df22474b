//! Holds a call to the user's rules that deny or ask: `deny_tools`, `deny_shell`, and those of other agents.
//!
//! No script takes part, so no override can drop one. `deny_read` and `deny_write` bind where files are opened.

mod line;
mod prefixes;

use std::cell::LazyCell;
use std::path::Path;

use line::Line;
use rhagent_config::{Config, Rule, expand_path, glob_set, resolve};
use rhagent_core::text::matches_pattern;
use rhagent_core::{Entry, Restriction, ToolRequest};

pub use prefixes::denied_by;

/// The strictest of the user's rules that applies to a call.
pub fn restriction(config: &Config, entry: &Entry, request: &ToolRequest) -> Option<Restriction> {
    let (settings, effects) = (&config.settings.permissions, &request.effects);
    if let Some(rule) = settings.deny_tools.iter().find(|rule| entry.fits(rule) || matches_pattern(rule, &request.tool))
    {
        return Some(Restriction::Deny(format!("deny_tools forbids \"{rule}\"")));
    }
    // What is sent to a shell that was started earlier is a command too.
    let command = effects.command.as_deref().or(effects.input.as_deref());
    if let Some(prefix) = command.and_then(|command| denied_by(command, &settings.deny_shell)) {
        return Some(Restriction::Deny(format!("deny_shell forbids \"{prefix}\"")));
    }
    let line = LazyCell::new(|| command.map(Line::read));
    let applies = |rule: &&Rule| fits(rule.kind, &rule.pattern, request, line.as_ref(), &config.paths.root);
    let denial = settings.rules.deny.iter().find(applies);
    let denial = denial.map(|rule| Restriction::Deny(format!("the rule {} forbids it", rule.text)));
    denial.or_else(|| settings.rules.ask.iter().find(applies).map(|rule| Restriction::Ask(rule.text.clone())))
}

/// Whether one rule of that sort applies to a call.
pub fn applies(kind: &str, pattern: &str, request: &ToolRequest, project: &Path) -> bool {
    let command = request.effects.command.as_deref().or(request.effects.input.as_deref());
    fits(kind, pattern, request, command.map(Line::read).as_ref(), project)
}

/// One part of a command is enough.
fn fits(kind: &str, pattern: &str, request: &ToolRequest, line: Option<&Line>, project: &Path) -> bool {
    let effects = &request.effects;
    let named = |name: &Option<String>| name.as_ref().is_some_and(|name| matches_pattern(pattern, name));
    let is_covered = |real: &Path| covers(pattern, real.strip_prefix(&request.root).unwrap_or(real), project);
    let is_meant = |given: &str| !given.is_empty() && is_covered(&resolve(&expand_path(given, request.cwd.as_ref())));
    match (kind, line) {
        ("tool", _) => matches_pattern(pattern, &request.tool) || named(&effects.alias),
        ("command", Some(line)) => prefixes::fits_pattern(line, pattern),
        ("read", Some(line)) => line.shown_files().into_iter().any(is_meant),
        ("edit", Some(line)) => line.changed_files().into_iter().any(is_meant),
        ("read", None) => effects.reads.as_deref().is_some_and(is_meant),
        ("edit", None) => request.path.as_ref().is_some_and(|path| is_covered(path.as_ref())),
        ("host", _) => named(&effects.host),
        ("agent", _) => named(&effects.agent.as_ref().map(|name| name.to_lowercase())),
        ("skill", _) => named(&effects.skill),
        _ => false,
    }
}

/// Whether a glob fits a path or a folder above it. Both are either absolute, or from the project's top.
fn covers(glob: &str, path: &Path, project: &Path) -> bool {
    let path = if glob.starts_with('/') { &project.join(path) } else { path };
    let matcher = glob_set([glob], false).ok().filter(|_| glob.starts_with('/') || path.is_relative());
    matcher
        .is_some_and(|matcher| path.ancestors().any(|it| matcher.is_match(it) && (it == path || it != Path::new(""))))
}
