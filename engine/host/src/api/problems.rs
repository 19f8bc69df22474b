//! Gathers the problems of everything loaded, and finds those that show only when the parts are seen together.

use rhagent_core::text::{matches_pattern, wire_safe};
use rhagent_core::{Agent, Entry, Error, Problem, ToolSet};

use super::load::Snapshot;
use crate::parts::Parts;
use crate::script::audit;

pub async fn of(Snapshot { runtime, extensions }: &Snapshot) -> Vec<Problem> {
    let parts = Parts::of(runtime);
    let tools = parts.toolbox.local().await;
    let mut problems = [&parts.config.problems[..], &parts.catalog.problems, &tools.problems].concat();
    for agent in parts.catalog.agents.all.iter().filter(|listed| !listed.shadowed).map(|listed| &listed.item) {
        let mut warn = |key: &'static str, fault: Error| {
            let Agent { path, name, .. } = &**agent;
            let line = path.clone().and_then(|path| parts.catalog.field_lines.get(&(path, key)).copied());
            problems.push(
                fault.in_file(path.clone().unwrap_or_else(|| format!("agent {name}").into())).at_line(line).warning(),
            );
        };
        if let Some(model) = agent.model.as_ref().filter(|model| !runtime.models.is_known(model)) {
            let unknown = Error::config(format!("unknown model `{model}`, so the caller's is used"));
            warn("model", unknown.help("define it under [aliases] in config.toml, or write PROVIDER:ID"));
        }
        let granted = if let ToolSet::Named(patterns) = &agent.tools { &patterns[..] } else { &[] };
        let lists = [("tools", granted, "grants"), ("disallowedtools", &agent.disallowed_tools[..], "takes away")];
        for (key, patterns, effect) in lists {
            for pattern in patterns.iter().filter(|pattern| !is_known_tool(&parts, &tools.items, pattern)) {
                let help = match rhagent_core::nearest(pattern, tools.items.iter().map(Entry::name)) {
                    Some(near) => format!("did you mean `{near}`? `rhagent tools list` shows them all"),
                    None => format!("it {effect} nothing; `rhagent tools list` shows them all"),
                };
                warn(key, Error::config(format!("unknown tool `{pattern}`")).help(help));
            }
        }
    }
    let permissions = &parts.config.settings.permissions;
    let denied =
        permissions.deny_tools.iter().filter(|pattern| permissions.rules.denied("tool").all(|it| it != **pattern));
    for pattern in denied.filter(|pattern| !is_known_tool(&parts, &tools.items, pattern)) {
        let unknown = Error::unknown("tool", pattern, tools.items.iter().map(Entry::name));
        problems.push(parts.config.at_setting("permissions.deny_tools", unknown).warning());
    }
    problems.extend(audit::at_load(extensions));
    problems.sort_by_key(|problem| problem.severity);
    problems
}

/// A server's tools are taken on trust, since knowing them would mean starting it.
pub fn is_known_tool(parts: &Parts, tools: &[Entry], pattern: &str) -> bool {
    let names = || parts.config.servers.iter().flat_map(|it| [&it.name, &it.other_name]);
    let is_of_server = |server: &str| names().any(|name| matches_pattern(server, &wire_safe(name)));
    pattern == "full"
        || tools.iter().any(|entry| entry.fits(pattern))
        || pattern.split_once("__").is_some_and(|(server, _)| is_of_server(server))
}
