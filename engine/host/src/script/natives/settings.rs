//! What a decision may go by: the settings, the sandbox and the parts of a command. None of it waits.

use rhagent_config::expand_path;
use rhagent_config::hosts::HostRule;
use rhagent_core::script::{Fallible, Invocation, Registrar, from_json, to_json};
use rhagent_core::text::plain;
use rhagent_core::{Confinement, Decision, Error, Grant, ToolRequest};
use rhagent_tools::bash::parse_command;
use rhagent_tools::rules;
use rhai::{Array, Dynamic, Map, NativeCallContext};
use serde_json::json;

use crate::hosted::{Hosted, HostedLibrary};

pub fn register(add: &mut Registrar) {
    add.function("confine", |grant: rhai::Map| -> Fallible<Decision> {
        let bad = |error| Error::config(format!("bad grant: {error}"));
        let grant: Grant = serde_json::from_value(to_json(&grant.into())?).map_err(|error| bad(error.to_string()))?;
        grant.hosts.iter().try_for_each(|host| HostRule::parse(host).map(drop).map_err(bad))?;
        Ok(Decision::Confine(Confinement::Sandbox(grant.into())))
    });

    add.function("sandbox_problem", |context: NativeCallContext| {
        Ok(from_json(&json!(rhagent_tools::sandbox_problem(&Invocation::of(&context)?.config().paths.root))))
    });
    add.function("parse_shell", |command: &str| Ok(from_json(&json!(parse_command(command)))));
    add.function("config", |context: NativeCallContext| {
        Ok(from_json(&json!(Invocation::of(&context)?.config().settings)))
    });
    add.function("permissions", |context: NativeCallContext| {
        Ok(from_json(&json!(Invocation::of(&context)?.config().settings.permissions)))
    });
    add.function("guarded_names", || Ok(from_json(&json!(rhagent_config::NAMES.protected()))));
    add.function("url_host", |url: &str| Ok(from_json(&json!(rhagent_tools::web::host_of(url)))));
    add.function("instructions_for", |context: NativeCallContext, path: &str| {
        let invocation = Invocation::of(&context)?;
        let (config, place) = (&invocation.library.environment().config, invocation.place());
        let root = place.map_or(&config.paths.root, |place| &place.root);
        let file = expand_path(path, &invocation.cwd()).canonicalize().unwrap_or_default();
        let (texts, problems) =
            invocation.library.instructions().get().map(|it| it.for_file(config, root, &file)).unwrap_or_default();
        let faults = problems.iter().map(|it| json!({ "path": it.error.place(), "error": it.error.to_string() }));
        Ok(from_json(&texts.iter().map(|text| json!(text)).chain(faults).collect()))
    });
    add.function("home", |context: NativeCallContext| {
        Ok(from_json(&json!(Invocation::of(&context)?.config().paths.home.as_ref().map(|it| it.to_string_lossy()))))
    });
    add.function("rhagent_version", || Ok(env!("CARGO_PKG_VERSION")));
    add.function("project_root", |context: NativeCallContext| {
        Ok(Invocation::of(&context)?.config().paths.root.to_string_lossy().into_owned())
    });
    add.function("restricts", |context: NativeCallContext, rule: Map, request: Dynamic| {
        let (rule, given) = (to_json(&rule.into())?, to_json(&request)?);
        let text = |field: &str| plain(&given[field]);
        let (tool, root, cwd, path) =
            (text("tool"), text("root"), text("cwd"), given["path"].as_str().map(String::from));
        let effects = serde_json::from_value(given["effects"].clone()).unwrap_or_default();
        let request = ToolRequest { tool, root, cwd, path, effects, ..ToolRequest::default() };
        let project = &Invocation::of(&context)?.library.config.root;
        Ok(rules::applies(&plain(&rule["kind"]), &plain(&rule["pattern"]), &request, project))
    });
    add.function("denied_prefix", |command: &str, prefixes: Array| {
        let prefixes: Vec<String> = prefixes.iter().map(Dynamic::to_string).collect();
        Ok(from_json(&json!(rules::denied_by(command, &prefixes))))
    });
}
