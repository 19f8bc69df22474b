//! `rhagent check`: loads everything, and says what is wrong and how things stand.

use rhagent_core::text::plain;
use rhagent_core::{Problem, Result, Severity};
use rhagent_host::Engine;
use rhagent_host::script::audit;
use rhagent_sandbox::confinement_status;
use serde_json::{Map, Value, json};

use super::{Exit, Session, models, script};
use crate::console::{self, counted};
use crate::repl;

#[derive(clap::Args)]
pub struct Args {
    /// Fail on warnings too
    #[arg(long)]
    strict: bool,
}

pub async fn run(args: &Args, session: &Session) -> Result<Exit> {
    let (problems, mut facts) = match session.engine() {
        Ok(engine) => (problems(engine, session).await?, facts(engine).await),
        Err(error) => (vec![error.into()], json!({})),
    };
    facts["sandbox"] = confinement_status()
        .unwrap_or_else(|why| format!("unavailable, so read-only agents have no shell: {why}"))
        .into();
    let root = session.engine().map(|engine| engine.config().paths.root.clone()).unwrap_or_else(|_| ".".into());
    facts["containment"] = rhagent_tools::sandbox_problem(&root)
        .map_or("available, for --mode sandbox".into(), |why| format!("unavailable, so --mode sandbox asks: {why}"))
        .into();
    let errors = problems.iter().filter(|problem| problem.severity == Severity::Error).count();
    if session.flags.json {
        facts["problems"] = json!(problems);
    } else {
        for (name, fact) in facts.as_object().into_iter().flatten() {
            console::out(format_args!("{name:12}{}", in_words(fact)));
        }
        problems.iter().for_each(|problem| console::out(format_args!("\n{problem}")));
        console::out(format_args!("\n{}, {}", counted(errors, "error"), counted(problems.len() - errors, "warning")));
    }
    let exit = if errors > 0 || (args.strict && !problems.is_empty()) {
        Ok(Exit::USAGE)
    } else if session.flags.model.is_some() {
        models::try_out(session, &mut facts).await
    } else {
        Ok(Exit::OK)
    };
    if session.flags.json {
        console::out(facts);
    }
    exit
}

fn in_words(fact: &Value) -> String {
    let words = match fact {
        Value::Array(items) => items.iter().map(plain).collect(),
        Value::Object(fields) => fields.iter().map(|(name, state)| format!("{name} ({})", plain(state))).collect(),
        Value::Null => Vec::new(),
        _ => vec![plain(fact)],
    };
    if words.is_empty() { "none".into() } else { words.join(", ") }
}

async fn problems(engine: &Engine, session: &Session) -> Result<Vec<Problem>> {
    let (runtime, library) = (engine.runtime(), engine.library());
    let mut problems = engine.problems().await;
    for name in script::own_names(&script::folder(session)?) {
        problems.extend(audit::of_script(&library, &name));
    }
    let tools = &runtime.toolbox.local().await.items;
    let is_object =
        |name: &str| tools.iter().any(|tool| tool.name().strip_prefix(name).is_some_and(|it| it.starts_with('.')));
    let of_names = audit::of_names(&engine.extensions(), &is_object);
    problems.retain(|known| of_names.iter().all(|it| it.error.to_string() != known.error.to_string()));
    problems.extend(of_names);
    problems.extend(audit::of_policy(&runtime));
    problems.extend(audit::of_roster(&runtime, &library));
    problems.extend(repl::problems_of_look(&runtime.config));
    for server in runtime.toolbox.servers.statuses(true).await {
        // A package's server may want a login or a program that its user has no use for.
        let is_packaged = runtime.config.setups.iter().flat_map(|it| &it.package).any(|it| server.path.starts_with(it));
        let fault = server.error.map(|error| rhagent_core::Error::failed(error).in_file(&server.path));
        problems.extend(fault.map(|fault| if is_packaged { fault.warning() } else { fault.into() }));
    }
    let of_project = runtime.config.setups.iter().flat_map(|setup| &setup.left_out);
    let of_project = of_project
        .filter(|it| std::path::Path::new(&it.place()).starts_with(runtime.config.paths.root.join(".claude")));
    problems.extend(of_project.map(|fault| fault.clone().warning()));
    let is_named = runtime.config.settings.model.is_some() || session.flags.model.is_some();
    problems.extend(runtime.model(None).err().filter(|_| is_named).map(|error| error.warning()));
    Ok(problems)
}

async fn facts(engine: &Engine) -> Value {
    let runtime = engine.runtime();
    let config = &runtime.config;
    let source = |name: &String| Some((name.clone(), format!("from {}", config.keys.get(name)?.source).into()));
    let servers = runtime.toolbox.servers.statuses(false).await;
    json!({
        "home": config.paths.home.as_ref().map(|home| home.to_string_lossy()),
        "project": config.paths.root.to_string_lossy(),
        "model": runtime.model(None).ok().map(|model| model.name.clone()),
        "keys": config.settings.providers.keys().filter_map(source).collect::<Map<_, _>>(),
        "agents": engine.agents().len(),
        "skills": runtime.catalog.skills.in_effect().count(),
        "extensions": engine.extensions().all.iter().map(|it| rhagent_host::script::extension::name_of(&it.id)).collect::<Vec<_>>(),
        "tools": runtime.toolbox.all(&|_| true, false).await.items.len(),
        "servers": servers.iter().map(|it| (it.name.clone(), json!(it.status))).collect::<Map<_, _>>(),
        "pending": config.trust.pending().iter().map(|it| format!("{} {}", it.kind, it.name)).collect::<Vec<_>>(),
    })
}
