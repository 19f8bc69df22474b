//! What `rhagent check` reports: everything that is wrong, and how things stand.

use std::env::consts::{ARCH, OS};

use rhagent_core::text::escape_controls;
use rhagent_core::{Problem, Result};
use rhagent_host::Engine;
use rhagent_host::script::audit;
use rhagent_sandbox::confinement_status;
use serde_json::{Map, Value, json};

use super::catalog::own_scripts;
use super::subcommands;
use crate::repl;

/// The facts, and the `problems`, each with the `text` that shows it.
pub async fn report(engine: &Result<Engine>, names_model: bool, built_in: clap::Command) -> Value {
    let (problems, mut facts) = match engine {
        Ok(engine) => (problems(engine, names_model, built_in).await, facts(engine).await),
        Err(error) => (vec![error.clone().into()], json!({})),
    };
    facts["version"] = format!("{} on {OS} {ARCH}", env!("CARGO_PKG_VERSION")).into();
    facts["sandbox"] = confinement_status()
        .unwrap_or_else(|why| format!("unavailable, so read-only agents have no shell: {why}"))
        .into();
    let root = engine.as_ref().map(|engine| engine.config().paths.root.clone()).unwrap_or_else(|_| ".".into());
    facts["containment"] = rhagent_tools::sandbox_problem(&root)
        .map_or("available, for --mode sandbox".into(), |why| format!("unavailable, so --mode sandbox asks: {why}"))
        .into();
    facts["problems"] = json!(problems);
    for (at, problem) in problems.iter().enumerate() {
        facts["problems"][at]["text"] = problem.to_string().into();
    }
    facts
}

async fn problems(engine: &Engine, names_model: bool, built_in: clap::Command) -> Vec<Problem> {
    let (runtime, parts, library) = (engine.runtime(), engine.parts(), engine.library());
    let mut problems = engine.problems().await;
    for (name, _) in own_scripts(&parts.config.paths) {
        problems.extend(audit::of_script(&library, &name));
    }
    let tools = &parts.toolbox.local().await.items;
    let is_object =
        |name: &str| tools.iter().any(|tool| tool.name().strip_prefix(name).is_some_and(|it| it.starts_with('.')));
    let of_names = audit::of_names(&engine.extensions(), &is_object);
    problems.retain(|known| of_names.iter().all(|it| it.error.to_string() != known.error.to_string()));
    problems.extend(of_names);
    problems.extend(subcommands::problems(engine, built_in));
    problems.extend(audit::of_policy(&runtime, &library));
    problems.extend(audit::of_roster(&runtime, &library));
    problems.extend(repl::problems_of_look(&parts.config));
    for server in parts.toolbox.servers.statuses(true).await {
        // A package's server may want a login or a program that its user has no use for.
        let is_packaged = parts.config.setups.iter().flat_map(|it| &it.package).any(|it| server.path.starts_with(it));
        let fault = server.error.map(|error| rhagent_core::Error::failed(error).in_file(&server.path));
        problems.extend(fault.map(|fault| if is_packaged { fault.warning() } else { fault.into() }));
    }
    problems.extend(parts.config.trust.check_guards().err().map(Problem::from));
    let is_named = parts.config.settings.model.is_some() || names_model;
    problems.extend(runtime.model(None).err().filter(|_| is_named).map(|error| error.warning()));
    problems
}

async fn facts(engine: &Engine) -> Value {
    let (runtime, parts) = (engine.runtime(), engine.parts());
    let config = &parts.config;
    let source = |name: &String| Some((name.clone(), format!("from {}", config.keys.get(name)?.source).into()));
    let servers = parts.toolbox.servers.statuses(false).await;
    let left_out = config.setups.iter().flat_map(|it| &it.left_out).chain(&parts.catalog.left_out);
    json!({
        "home": config.paths.home.as_ref().map(|home| home.to_string_lossy()),
        "project": config.paths.root.to_string_lossy(),
        "model": runtime.model(None).ok().map(|model| model.name().to_owned()),
        "keys": config.settings.providers.keys().filter_map(source).collect::<Map<_, _>>(),
        "agents": engine.agents().len(),
        "skills": parts.catalog.skills.in_effect().count(),
        "extensions": engine.extensions().named().iter().map(|it| rhagent_core::script::extension::name_of(&it.id)).collect::<Vec<_>>(),
        "tools": parts.toolbox.all(&|_| true, false).await.items.len(),
        "servers": servers.iter().map(|it| (it.name.clone(), json!(it.status))).collect::<Map<_, _>>(),
        "left_out": left_out.map(|it| escape_controls(&config.keys.mask(&it.error.to_string())).into_owned()).collect::<Vec<_>>(),
        "pending": config.trust.pending().iter().map(|it| format!("{} {}", it.kind, it.name)).collect::<Vec<_>>(),
    })
}
