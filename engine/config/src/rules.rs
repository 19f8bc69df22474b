//! Reads permission rules as Claude Code writes them, such as `Bash(git push *)`. `std/rules` matches calls with them.

use std::path::Path;

use rhagent_core::text::matches_pattern;
use serde::Serialize;

use crate::tool_names::{OTHER_NAMES, our_name};

/// We have nothing like these, so a rule on one has nothing to do.
const ABSENT_TOOLS: &str = "WebSearch NotebookEdit NotebookRead TodoWrite TodoRead SlashCommand BashOutput KillShell \
                            AskUserQuestion EnterPlanMode ExitPlanMode EnterWorktree PowerShell LSP Monitor";
const PARAMETERS: &str = "run_in_background dangerouslyDisableSandbox timeout command description model isolation";

#[derive(Debug, Default, Clone, Serialize)]
pub struct Rules {
    pub allow: Vec<Rule>,
    pub ask: Vec<Rule>,
    pub deny: Vec<Rule>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Rule {
    /// As it was written.
    pub text: String,
    /// What the pattern is for: `tool`, `command`, `read`, `edit`, `host`, `agent` or `skill`.
    pub kind: &'static str,
    /// A path's is a glob, either absolute or from the project's top.
    pub pattern: String,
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

/// What one written rule comes to, or why it cannot be used. A path with one leading slash starts from `anchor`, or
/// else from the project's top.
pub fn parse(text: &str, anchor: Option<&Path>, restricts: bool) -> Result<Vec<Rule>, &'static str> {
    let rule = |kind, pattern: String| Rule { text: text.into(), kind, pattern };
    let (tool, inside) = match text.trim().split_once('(') {
        Some((tool, rest)) => (tool.trim(), rest.strip_suffix(')').ok_or("its bracket is not closed")?.trim()),
        None => (text.trim(), "*"),
    };
    if ABSENT_TOOLS.split_whitespace().any(|absent| absent == tool) {
        return Ok(Vec::new());
    } else if inside == "*" || (inside.is_empty() && restricts) {
        return Ok(whole_tools(tool, restricts)?.into_iter().map(|name| rule("tool", name)).collect());
    } else if inside.split_once(':').is_some_and(|(start, _)| PARAMETERS.split(' ').any(|name| name == start.trim()))
        && !["timeout:*", "command:*"].contains(&inside)
    {
        return Err("rules on parameters are not supported");
    }
    let words = inside.strip_suffix(":*").map_or(inside.into(), |start| format!("{start} *")).replace('\u{a0}', " ");
    Ok(vec![match tool {
        "Bash" => rule("command", words.replace("\\(", "(").replace("\\)", ")")),
        "Read" => rule("read", glob(inside, anchor, restricts)?),
        "Edit" => rule("edit", glob(inside, anchor, restricts)?),
        // Claude Code passes these over, but whoever wrote one as a denial meant it.
        "Write" | "MultiEdit" if restricts => rule("edit", glob(inside, anchor, restricts)?),
        "Glob" | "Grep" if restricts => rule("read", glob(inside, anchor, restricts)?),
        "WebFetch" => {
            let host = inside.strip_prefix("domain:").ok_or("write it as WebFetch(domain:HOST)")?;
            rule("host", host.trim().trim_end_matches('.').to_lowercase())
        }
        "Agent" | "Task" => rule("agent", inside.to_lowercase()),
        "Skill" => rule("skill", words.trim_end_matches(" *").into()),
        _ => return Err("this tool takes no pattern"),
    }])
}

fn whole_tools(tool: &str, restricts: bool) -> Result<Vec<String>, &'static str> {
    if let Some(rest) = tool.strip_prefix("mcp__") {
        let names_server = !rest.split("__").next().unwrap_or_default().contains('*');
        return if restricts || names_server { Ok(vec![our_name(tool)]) } else { Err("it must name its server") };
    } else if tool == "*" && restricts {
        return Ok(vec![tool.into()]);
    }
    let fits = |name: &str| name == tool || (restricts && matches_pattern(tool, name));
    let same_kind = [("Bash", "start_process"), ("Edit", "write_file"), ("Read", "search"), ("Read", "list_files")];
    let found = OTHER_NAMES.iter().chain(&same_kind).filter(|(theirs, _)| fits(theirs));
    Some(found.map(|(_, ours)| (*ours).into()).collect::<Vec<_>>()).filter(|it| !it.is_empty()).ok_or("no such tool")
}

fn glob(path: &str, anchor: Option<&Path>, restricts: bool) -> Result<String, &'static str> {
    let from = |folder: &Path, rest: &str| format!("{}/{rest}", globset::escape(&folder.to_string_lossy()));
    let bare = if matches!(path, "~" | "~/") { "~/**" } else { path.trim_end_matches('/') };
    let glob = if bare.starts_with("//") {
        bare[1..].into()
    } else if let Some(rest) = bare.strip_prefix("~/") {
        from(&super::links::resolve(&std::env::home_dir().unwrap_or_default()), rest)
    } else if let Some(rest) = bare.strip_prefix('/') {
        anchor.map_or_else(|| format!("./{rest}"), |anchor| from(anchor, rest))
    } else if !bare.contains('/') || (restricts && bare.strip_suffix("/**").is_some_and(|it| !it.contains('/'))) {
        if bare.trim_end_matches("/**") == "." { "./**".into() } else { format!("**/{bare}") }
    } else {
        bare.into()
    };
    globset::Glob::new(&glob).map(|_| glob).map_err(|_| "it is not a valid pattern")
}
