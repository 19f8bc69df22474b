//! `rhagent check`: loads everything, and says what is wrong and how things stand.

use serde_json::json;

use super::console::{self, counted};
use super::{Exit, Session, script};
use crate::Engine;
use crate::sandbox::confinement_status;
use crate::types::{Problem, Result, Severity};

pub async fn run(session: &Session) -> Result<Exit> {
    let (mut problems, mut facts) = (Vec::new(), Vec::new());
    match session.engine() {
        Ok(engine) => survey(engine, session, &mut problems, &mut facts).await?,
        Err(error) => problems.push(error.into()),
    }
    facts.push((
        "sandbox",
        confinement_status().unwrap_or_else(|why| format!("unavailable, so read-only agents have no shell: {why}")),
    ));
    let errors = problems.iter().filter(|problem| problem.severity == Severity::Error).count();
    if session.flags.json {
        let mut report: serde_json::Value = facts.into_iter().collect();
        report["problems"] = json!(problems);
        console::out(report);
    } else {
        facts.iter().for_each(|(name, fact)| console::out(format_args!("{name:9}{fact}")));
        problems.iter().for_each(|problem| console::out(format_args!("\n{problem}")));
        console::out(format_args!("\n{}, {}", counted(errors, "error"), counted(problems.len() - errors, "warning")));
    }
    Ok(if errors == 0 { Exit::OK } else { Exit::USAGE })
}

async fn survey(
    engine: &Engine,
    session: &Session,
    problems: &mut Vec<Problem>,
    facts: &mut Vec<(&str, String)>,
) -> Result<()> {
    let runtime = engine.runtime();
    let (config, folder) = (&runtime.config, script::folder(session)?);
    problems.extend(engine.problems().await);
    for file in script::files_below(&folder) {
        let name = file.strip_prefix(&folder).unwrap_or(&file).with_extension("");
        problems.extend(engine.library().script(&name.to_string_lossy()).err().map(Problem::from));
    }
    let servers = runtime.toolbox.servers.statuses(true).await;
    let failures =
        servers.iter().filter_map(|server| Some(crate::Error::failed(server.error.as_ref()?).in_file(&server.path)));
    problems.extend(failures.map(Problem::from));

    let model = runtime.model(None).map(|model| model.name.clone());
    let is_named = config.settings.model.is_some() || session.flags.model.is_some();
    problems.extend(model.as_ref().err().filter(|_| is_named).map(|error| error.clone().warning()));
    let listed = |items: Vec<String>| if items.is_empty() { "none".into() } else { items.join(", ") };
    let keys = config
        .settings
        .providers
        .keys()
        .filter_map(|name| Some(format!("{name} (from {})", config.keys.get(name)?.source)));
    facts.extend([
        ("home", folder.with_file_name("").display().to_string()),
        ("project", config.paths.root.display().to_string()),
        ("model", model.unwrap_or_else(|error| format!("none: {}", error.message()))),
        ("keys", listed(keys.collect())),
        ("agents", engine.agents().len().to_string()),
        ("skills", runtime.catalog.skills.in_effect().count().to_string()),
        ("tools", runtime.toolbox.all(&|_| true, false).await.items.len().to_string()),
        ("servers", listed(servers.iter().map(|server| format!("{} ({})", server.name, server.status)).collect())),
        ("pending", listed(config.trust.pending().iter().map(|it| format!("{} {}", it.kind, it.name)).collect())),
    ]);
    Ok(())
}
