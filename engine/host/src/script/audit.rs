//! Looks for mistakes in the user's scripts that would otherwise show only in the middle of some later run.

use std::path::PathBuf;
use std::sync::Arc;

use rhagent_config::disk;
use rhagent_core::script::extension::name_of;
use rhagent_core::script::overrides::{Function, functions_of};
use rhagent_core::script::sources::line_of;
use rhagent_core::script::{Extensions, Invocation, Library, Privileges};
use rhagent_core::{Agent, Decision, Error, MAIN, Origin, Problem, Runtime, ToolRequest, ToolSet, shipped};
use rhai::Dynamic;
use serde_json::json;

use super::lint::{Kind, undefined_names};
use crate::hosted::HostedLibrary;

/// The faults of one of the home's scripts.
pub fn of_script(library: &Library, name: &str) -> Vec<Problem> {
    let script = match library.script(name) {
        Ok(script) => script,
        Err(error) => return vec![error.into()],
    };
    let original = shipped::text(&format!("{name}.rhai")).and_then(|text| library.compile("shipped", text).ok());
    let (shipped, file) = (functions_of(&original.unwrap_or_default()), library.home_file(name).unwrap_or_default());
    let text = library.sources.text_of(&file.display().to_string()).unwrap_or_default();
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
pub fn of_policy(runtime: &Runtime, library: &Arc<Library>) -> Option<Problem> {
    let shell = json!({ "command": "ls", "confinable": "read-only" });
    let calls = [
        json!({ "tool": "read_file", "args": { "path": "a.txt" }, "gate": "none", "tag": "observation", "effects": { "reads": "a.txt" } }),
        json!({ "tool": "run_shell", "args": { "command": "ls" }, "tag": "mutation", "effects": shell }),
        json!({ "tool": "write_file", "args": { "path": "a.txt", "content": "" }, "tag": "mutation", "path": "a.txt" }),
    ];
    calls.into_iter().find_map(|call| {
        let request = ToolRequest {
            agent: MAIN.into(),
            mode: runtime.mode(&runtime.controls),
            interactive: true,
            root: runtime.config.root.to_string_lossy().into(),
            cwd: runtime.config.cwd.to_string_lossy().into(),
            cost: Some(0.0),
            ..serde_json::from_value(call).ok()?
        };
        let invocation = Arc::new(Invocation::new(library.clone(), Privileges::Policy, Default::default()));
        let call = |function, args| invocation.call_named(&invocation.engine(), "policy", function, args);
        let wrong = |function, arity, wanted| {
            library.blame("policy", function, arity, Error::config(format!("`{function}` must return {wanted}")))
        };
        let argument = Dynamic::from(request.clone());
        let fault = match (call("on_tool", vec![argument.clone()]), call("on_result", vec![argument, "text".into()])) {
            (Err(fault), _) | (_, Err(fault)) => fault,
            (Ok(decision), _) if !decision.is::<Decision>() => {
                wrong("on_tool", 1, "allow(), confirm(), confine() or deny(reason)")
            }
            (_, Ok(text)) if !text.is_string() && !text.is::<Decision>() => wrong("on_result", 2, "a string"),
            _ => return None,
        };
        let message = format!("the policy fails for a call of {}: {}", request.tool, fault.message());
        // The call is made up, and the policy may only have failed to read its file.
        Some(fault.with_message(message).warning())
    })
}

/// A roster's map replaces an agent whole, where its author often meant to change one field.
pub fn of_roster(runtime: &Runtime, library: &Library) -> Vec<Problem> {
    let file = library.home_file("roster").unwrap_or_default();
    let keep_the_rest = "to change one field, write `let all = base::roster(); all.NAME.FIELD = ...; all`";
    let mistake = |agent: &Agent| match agent.name.as_str() {
        _ if agent.origin != Origin::Home || agent.path.as_ref() != Some(&file) => None,
        name if agent.prompt.is_empty() => Some(format!("the agent `{name}` has no prompt")),
        MAIN if agent.tools == ToolSet::ReadOnly && agent.description.is_empty() => {
            Some("the agent `main` is replaced whole, and is read-only".into())
        }
        _ => None,
    };
    let mistakes = runtime.agents.in_effect().filter_map(|agent| mistake(agent));
    let warnings = mistakes.map(|mistake| Error::config(mistake).in_file(&file).help(keep_the_rest).warning());
    let no_main = runtime.find_agent(MAIN).err().map(|_| {
        let missing = Error::config("the roster has no `main`, so every run must name its agent").in_file(&file);
        missing.help("add to `base::roster()`, after `import \"builtin/roster\" as base;`").warning()
    });
    warnings.chain(no_main).collect()
}

/// What is cheap enough to look for at every start: names that decisions lack, and extensions that are never loaded.
pub fn at_load(extensions: &Extensions) -> Vec<Problem> {
    let (library, mut faults) = (&extensions.library, Vec::new());
    for name in ["policy", "roster", "context"].into_iter().filter(|_| library.has_overrides()) {
        let Ok(script) = library.script(name) else { continue };
        faults.extend(undefined_names(library, script.files()[1], Kind::Policy, &|_| false));
    }
    for extension in extensions.named() {
        let decides = |it: &Function| it.name == "on_tool" || it.name.starts_with("mode_");
        if extension.script.own_functions.iter().any(decides) {
            faults.extend(undefined_names(library, extension.script.files()[1], Kind::Extension, &|_| true));
        }
    }
    let (config, known) = (&library.environment().config, super::extension_files::all_ids(library));
    for name in config.settings.extensions.disabled.iter().filter(|name| known.iter().all(|id| name_of(id) != *name)) {
        let unknown = Error::unknown("extension", name, known.iter().map(|id| name_of(id)));
        faults.push(config.at_setting("extensions.disabled", unknown));
    }
    faults.into_iter().map(Error::warning).collect()
}

/// The undefined names in the user's extensions, tools and REPL, and a project's extensions, which are never loaded.
pub fn of_names(extensions: &Extensions, is_object: &dyn Fn(&str) -> bool) -> Vec<Problem> {
    let (library, mut problems) = (&extensions.library, Vec::new());
    for extension in extensions.named() {
        let faults = undefined_names(library, extension.script.files()[1], Kind::Extension, is_object);
        problems.extend(faults.into_iter().map(Problem::from));
        problems.extend(super::idle::faults(library, extension.script.files()[1]).into_iter().map(Error::warning));
    }
    let paths = &library.environment().config.paths;
    let is_script = |file: &PathBuf| file.extension().is_some_and(|it| it == "rhai");
    for file in paths.home.iter().flat_map(|home| disk::entries(&home.join("tools"))).filter(is_script) {
        let Ok(ast) = disk::read_text(&file).and_then(|text| library.compile(&file.display().to_string(), &text))
        else {
            continue;
        };
        problems.extend(undefined_names(library, &ast, Kind::Tools, is_object).into_iter().map(Error::warning));
    }
    for name in shipped::script_names().iter().filter(|name| name.starts_with("repl") || name.starts_with("editor")) {
        let Some(Ok(script)) = library.home_file(name).filter(|file| file.exists()).map(|_| library.script(name))
        else {
            continue;
        };
        problems
            .extend(undefined_names(library, script.files()[1], Kind::Live, is_object).into_iter().map(Error::warning));
    }
    let is_named = |path: &PathBuf| {
        path.canonicalize().is_ok_and(|real| library.extension_files.values().any(|it| it.starts_with(&real)))
    };
    for path in paths.project_dir.iter().flat_map(|it| disk::entries(&it.join("extensions"))).filter(|it| !is_named(it))
    {
        let shown = path.strip_prefix(&paths.cwd).unwrap_or(&path).display();
        let unloaded = Error::config("a project's extensions are never loaded, trusted or not").in_file(&path);
        problems.push(unloaded.help(format!("read it, then name it with `--extension {shown}`")).warning());
    }
    problems
}
