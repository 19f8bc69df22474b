//! Makes an agent of its fields, from a Markdown file or a script alike.
//!
//! A `tools` value that cannot be understood never grants more than read-only.

use std::path::Path;

use rhagent_config::{Paths, our_name};
use rhagent_core::text::{first_line, plain, shorten};
use rhagent_core::{Agent, Arguments, Error, Origin, Problem, Result, ToolSet};
use serde_json::Value;

use super::frontmatter::{Frontmatter, normal_key};

const FIELDS: [&str; 8] =
    ["name", "description", "prompt", "tools", "disallowed_tools", "model", "max_steps", "workspace"];

pub fn from_file(
    file: &Path,
    front: &Frontmatter,
    origin: Origin,
    usual_tools: impl FnOnce() -> ToolSet,
    problems: &mut Vec<Problem>,
) -> Result<Agent> {
    let stem = file.file_stem().unwrap_or_default().to_string_lossy();
    let mut agent = Agent { origin, path: Some(file.to_owned()), ..Agent::new(stem, front.body) };
    if front.line_of("tools").is_none() {
        agent.tools = usual_tools();
    }
    for key in
        ["name", "description", "tools", "disallowedtools", "model", "maxturns", "maxsteps", "workspace", "isolation"]
    {
        if let Some(value) = front.get(key).map_err(|error| error.in_file(file))? {
            let fault = set(&mut agent, key, &value).err().map(|fault| match key {
                "tools" => fault.clone().with_message(format!("{}, so the agent is read-only", fault.message())),
                _ => fault,
            });
            problems.extend(fault.map(|fault| fault.in_file(file).at_line(front.line_of(key)).warning()));
        }
    }
    let meant_as_tools = ["tool", "allowedtools"].into_iter().find_map(|key| front.line_of(key));
    let meant_as_tools = meant_as_tools.filter(|_| front.line_of("tools").is_none()).map(|line| (line, "tools"));
    let meant_as_denial = front.line_of_slip_for("disallowedtools").map(|line| (line, "disallowed_tools"));
    if let Some((line, meant)) = meant_as_tools.or(meant_as_denial) {
        agent.tools = ToolSet::ReadOnly;
        let unread = Error::config("an agent has no such field, so it is read-only").in_file(file).at_line(line);
        problems.push(unread.help(format!("did you mean `{meant}`?")).warning());
    }
    // Claude Code keeps an agent in this mode from changing anything.
    if front.text("permissionmode").ok().flatten().is_some_and(|mode| mode == "plan") {
        agent.tools = ToolSet::ReadOnly;
    }
    if agent.description.is_empty() {
        agent.description = shorten(first_line(front.body), 200);
        let vague = Error::config("it has no `description`, so its first line stands in").in_file(file).at_line(1);
        problems.push(vague.help("say when this agent should be used").warning());
    }
    Ok(agent)
}

/// An agent from a script's map, where any mistake is an error.
pub fn agent_from_fields(name: &str, fields: &Arguments, origin: Origin) -> Result<Agent> {
    let mut agent = Agent { origin, ..Agent::new(name, "") };
    for (key, value) in fields {
        if !FIELDS.contains(&key.as_str()) {
            return Err(Error::unknown("agent field", key, FIELDS));
        }
        set(&mut agent, &normal_key(key), value)?;
    }
    Ok(agent)
}

/// Sets one field. On a fault the field is left at its safest.
fn set(agent: &mut Agent, key: &str, value: &Value) -> Result<()> {
    let text = plain(value).trim().to_owned();
    match key {
        "name" if text.is_empty() || text.len() > 128 || text.contains(char::is_control) => {
            return Err(Error::config("`name` must be one short line"));
        }
        "name" => agent.name = text,
        "description" => agent.description = text,
        "prompt" => agent.prompt = text,
        "model" => agent.model = Some(text).filter(|model| !model.is_empty() && !model.eq_ignore_ascii_case("inherit")),
        "tools" => {
            agent.tools = ToolSet::ReadOnly;
            agent.tools = tool_set(value)?;
        }
        // The second is Claude Code's.
        "workspace" | "isolation" => {
            agent.workspace = !["false", "no"].contains(&&*text.to_lowercase());
            if agent.workspace && !["true", "yes", "worktree"].contains(&&*text.to_lowercase()) {
                return Err(Error::config("`workspace` is true or false"));
            }
        }
        "disallowedtools" => {
            agent.disallowed_tools = vec!["*".into()];
            // `Bash(rm:*)` cannot be honoured in part, so it takes the whole tool away.
            let names = names(value)?;
            let whole = names.iter().map(|name| name.split('(').next().unwrap_or_default());
            agent.disallowed_tools = whole.clone().map(|name| ours(name, &names)).collect();
            // Claude Code's `Bash` also runs commands in the background.
            agent
                .disallowed_tools
                .extend(whole.filter(|name| name.eq_ignore_ascii_case("bash")).take(1).map(|_| "start_process".into()));
        }
        _ => {
            let steps = text.parse().ok().filter(|steps| *steps > 0);
            agent.max_steps = Some(steps.ok_or_else(|| Error::config("`max_steps` must be a whole number above 0"))?);
        }
    }
    Ok(())
}

/// Reads a `tools` value: `read-only`, `full`, or names as a list or with commas between.
pub fn tool_set(value: &Value) -> Result<ToolSet> {
    let names = names(value)?;
    let unclear = |cause: &str| Err(Error::config(cause).help("write `read-only`, `full`, or a list of tool names"));
    match names.as_slice() {
        [only] if only.eq_ignore_ascii_case("read-only") => Ok(ToolSet::ReadOnly),
        [only] if only.eq_ignore_ascii_case("full") => Ok(ToolSet::Full),
        [] if !value.is_array() => unclear("`tools` is empty"),
        _ if names.iter().any(|name| normal_key(name) == "readonly") => {
            unclear("`read-only` is misspelt, or is not the only entry")
        }
        _ => Ok(ToolSet::Named(names.iter().map(|name| ours(name, &names)).fold(Vec::new(), |mut unique, name| {
            if !unique.contains(&name) {
                unique.push(name);
            }
            unique
        }))),
    }
}

/// A user's own tool may be called `find` or `grep`, so pi's names count only beside its `read` or `bash`.
fn ours(name: &str, all: &[String]) -> String {
    let is_own =
        ["edit", "write", "grep", "find", "ls"].contains(&name) && !all.iter().any(|it| it == "read" || it == "bash");
    if is_own { name.into() } else { our_name(name) }
}

fn names(value: &Value) -> Result<Vec<String>> {
    const MOST: usize = 1000;
    let malformed =
        || Error::config("this is not a list of tool names").help("write `[read_file, search]`, or `read-only`");
    let texts = match value {
        Value::Null => Vec::new(),
        Value::String(text) if !text.contains(['[', '{', '#']) => vec![text.as_str()],
        Value::Array(items) => items.iter().map(Value::as_str).collect::<Option<_>>().ok_or_else(malformed)?,
        _ => return Err(malformed()),
    };
    let mut depth = 0i32;
    let mut separates = |c: char| {
        depth += i32::from(c == '(') - i32::from(c == ')');
        depth == 0 && (c == ',' || c.is_whitespace())
    };
    let mut names = Vec::new();
    for text in texts {
        names.extend(
            text.split(&mut separates).map(|name| name.trim_matches(['"', '\''])).filter(|name| !name.is_empty()),
        );
    }
    if names.len() > MOST { Err(malformed()) } else { Ok(names.into_iter().map(String::from).collect()) }
}

/// A project or a home that itself lies somewhere below a `.claude` does not count.
pub fn is_under_claude(file: &Path, paths: &Paths) -> bool {
    [file.to_owned(), file.canonicalize().unwrap_or_default()].iter().any(|path| {
        let below = paths.home.iter().chain([&paths.root]).find_map(|base| path.strip_prefix(base).ok());
        below.unwrap_or(path).iter().any(|part| part == ".claude")
    })
}
