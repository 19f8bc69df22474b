//! Looks for slips in the user's scripts that would otherwise show only in the middle of some later run.

use serde_json::json;

use super::overrides::{functions_of, line_of};
use super::{Library, shipped_text};
use crate::agent::{MAIN, Runtime};
use crate::types::{Agent, Error, Gate, Origin, Problem, Tag, ToolRequest, ToolSet};

/// The faults of one of the home's scripts.
pub fn of_script(library: &Library, name: &str) -> Vec<Problem> {
    let script = match library.script(name) {
        Ok(script) => script,
        Err(error) => return vec![error.into()],
    };
    let original = shipped_text(&format!("{name}.rhai")).and_then(|text| library.compile("shipped", text).ok());
    let (shipped, file) = (functions_of(&original.unwrap_or_default()), library.home_file(name).unwrap_or_default());
    let text = library.text_of(&file.display().to_string()).unwrap_or_default();
    let is_own = |name: &str| script.own_functions.iter().any(|own| own.name == name);
    let misspelt = |own: &str| {
        let meant = shipped.iter().find(|it| strsim::damerau_levenshtein(own, &it.name) == 1 && !is_own(&it.name))?;
        let is_unused = !own.starts_with("cmd_") && text.matches(&format!("{own}(")).count() == 1;
        let fault = Error::config(format!("`{own}` overrides nothing")).in_file(&file).at_line(line_of(&text, own));
        is_unused.then(|| fault.help(format!("did you mean `{}`?", meant.name)).warning())
    };
    script.own_functions.iter().filter_map(|own| misspelt(&own.name)).collect()
}

/// What the policy throws for the commonest calls. A hook has no effects, so it is safe to try.
pub fn of_policy(runtime: &Runtime) -> Option<Problem> {
    let calls = [
        ("read_file", json!({ "path": "a.txt" }), Gate::None, Tag::Observation),
        ("run_shell", json!({ "command": "ls" }), Gate::Approve, Tag::Mutation),
        ("write_file", json!({ "path": "a.txt", "content": "" }), Gate::Approve, Tag::Mutation),
    ];
    calls.into_iter().find_map(|(tool, args, gate, tag)| {
        let request = ToolRequest {
            tool: tool.into(),
            args: args.as_object()?.clone(),
            gate,
            tag,
            agent: MAIN.into(),
            mode: runtime.mode(),
            interactive: true,
            read_only: false,
            blocked: false,
            path: (tool == "write_file").then(|| "a.txt".into()),
        };
        let fault = runtime.policy.on_tool(&request).and_then(|_| runtime.policy.on_result(&request, "text")).err()?;
        let message = format!("the policy fails for a call of {tool}: {}", fault.message());
        // The call is made up, and the policy may only have failed to read its file.
        Some(fault.with_message(message).warning())
    })
}

/// A roster's map replaces an agent whole, where its author often meant to change one field.
pub fn of_roster(runtime: &Runtime, library: &Library) -> Vec<Problem> {
    let file = library.home_file("roster").unwrap_or_default();
    let keep_the_rest = "to change one field, write `let all = base::roster(); all.NAME.FIELD = ...; all`";
    let slip = |agent: &Agent| match agent.name.as_str() {
        _ if agent.origin != Origin::Home || agent.path.as_ref() != Some(&file) => None,
        name if agent.prompt.is_empty() => Some(format!("the agent `{name}` has no prompt")),
        MAIN if agent.tools == ToolSet::ReadOnly && agent.description.is_empty() => {
            Some("the agent `main` is replaced whole, and is read-only".into())
        }
        _ => None,
    };
    let slips = runtime.catalog.agents.in_effect().filter_map(|agent| slip(agent));
    let warnings = slips.map(|slip| Error::config(slip).in_file(&file).help(keep_the_rest).warning());
    let no_main = runtime.find_agent(MAIN).err().map(|_| {
        let missing = Error::config("the roster has no `main`, so every run must name its agent").in_file(&file);
        missing.help("add to `base::roster()`, after `import \"builtin/roster\" as base;`").warning()
    });
    warnings.chain(no_main).collect()
}
