//! The functions that subcommands and workflows have, and other scripts do not.

use rhagent_config::disk::{self, Access};
use std::path::Path;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use rhagent_config::{Paths, expand_path};
use rhagent_core::script::{Fallible, Invocation, Package, Registrar, from_json, to_json};
use rhagent_core::text::plain;
use rhagent_core::{Budget, Contract, Error, Limits, Message, Progress, Request, Result, shipped};
use rhagent_host::script::Docs;
use rhagent_host::{Builder, Engine};
use rhai::{Array, Dynamic, FnPtr, Map, NativeCallContext};
use serde_json::{Value, json};

use super::flags::Shared;
use super::stdin::read_stdin;
use super::{catalog, check, setups};
use crate::console;

/// For the reference. Each command registers them again, as its own.
pub static COMMAND_LINE: Package =
    Package::new("in a subcommand, and under `rhagent script run` and `script eval`", |add| {
        register(add, &Weak::new())
    });

/// The command that a script is running as.
#[derive(Clone)]
pub struct CommandLine {
    /// A few subcommands run although the engine did not load, and report why.
    pub engine: Result<Engine>,
    pub builder: Builder,
    pub paths: Result<Paths>,
    pub flags: Shared,
    pub built_in: fn() -> clap::Command,
    /// Prints a line to stdout as it is, also under `--json`.
    pub print: Arc<dyn Fn(&str) + Send + Sync>,
}

pub fn register(add: &mut Registrar, command: &Weak<CommandLine>) {
    let command = command.clone();
    let current = move || -> Fallible<Arc<CommandLine>> { Ok(command.upgrade().ok_or("the command has ended")?) };
    let [flags, json, table, catalog, doc, model, setting, setup] = [(); 8].map(|()| current.clone());
    add.function("stdin", |context: NativeCallContext| Invocation::of(&context)?.wait_for_work(read_stdin(false)));
    add.function("flags", move || {
        let flags = &flags()?.flags;
        let Shared { json, verbose, models, effort, mode, .. } = flags;
        Ok(from_json(&json!({
            "json": json, "verbose": verbose, "model": flags.model(), "models": models, "effort": effort, "mode": mode,
        })))
    });
    add.function("with_setup", move |context: NativeCallContext, options: Map, work: FnPtr| {
        let outer = setup()?;
        setups::with_setup(&context, outer.builder.clone(), options, work, move |engine, rhai| {
            let command = Arc::new(CommandLine { engine: Ok(engine.clone()), ..(*outer).clone() });
            rhai.register_global_module(Registrar::fill(|add| register(add, &Arc::downgrade(&command))));
            Box::new(command)
        })
    });
    add.function("judge_call", setups::judge_call);
    add.function("print_json", move |value: Dynamic| {
        (json()?.print)(&to_json(&value)?.to_string());
        Ok(())
    });
    add.function("print_table", move |rows: Array| {
        let rows: Vec<Vec<Value>> =
            serde_json::from_value(to_json(&rows.into())?).or(Err("each row must be an array"))?;
        let lines = console::columns(rows.iter().map(|row| row.iter().map(plain)));
        lines.iter().map(String::as_str).for_each(&*table()?.print);
        Ok(())
    });
    add.function("catalog", move |context: NativeCallContext, kind: &str| {
        Ok(from_json(&Invocation::of(&context)?.wait_for_work(catalog()?.catalog(kind))?))
    });
    add.function("doc_data", move |context: NativeCallContext, name: &str| {
        let engine = doc()?.engine.clone()?;
        let tools = Invocation::of(&context)?.wait(engine.tools())?;
        Ok(from_json(&Docs::of_everything(&tools, &engine.parts().catalog, &engine.library()).find(name, None)?.json))
    });
    add.function("ask_model", move |context: NativeCallContext, request: Map| {
        let request =
            serde_json::from_value(to_json(&request.into())?).map_err(|error| format!("bad request: {error}"))?;
        Ok(from_json(&Invocation::of(&context)?.wait_for_work(model()?.ask_model(request))?))
    });
    add.function("set_setting", move |key: &str, value: Dynamic| -> Fallible<String> {
        let file = setting()?.paths.clone()?.home.ok_or("there is no home")?.join("config.toml");
        let value = toml::Value::try_from(to_json(&value)?).map_err(Error::config)?.to_string();
        let mut value: toml_edit::Item = value.parse().map_err(Error::config)?;
        disk::edit_toml(&file, Access::Unchanged, |document| {
            let mut item = document.as_item_mut();
            for name in key.split('.') {
                let no_table =
                    || Error::config(format!("`{key}` cannot be set, since part of it is no table")).in_file(&file);
                let mut new = toml_edit::Table::new();
                new.set_implicit(true);
                let new = if item.is_inline_table() { new.into_inline_table().into() } else { new.into() };
                item = item.as_table_like_mut().ok_or_else(no_table)?.entry(name).or_insert(new);
            }
            // A comment after the old value stays.
            if let Some((new, old)) = value.as_value_mut().zip(item.as_value()) {
                *new.decor_mut() = old.decor().clone();
            }
            *item = if item.is_table() { value.into_table().map_or_else(|other| other, Into::into) } else { value };
            Ok(())
        })?;
        Ok(file.display().to_string())
    });
    add.function("shipped_text", |name: &str| Ok(from_json(&json!(shipped::text(name)))));
    add.function("unknown_name", |what: &str, name: &str, known: Array| {
        let known: Vec<String> = known.iter().map(Dynamic::to_string).collect();
        Ok(Error::unknown(what, name, known.iter().map(String::as_str)).to_string())
    });
    add.function("is_link", |context: NativeCallContext, path: &str| {
        Ok(expand_path(path, &Invocation::of(&context)?.cwd()).is_symlink())
    });
    add.function("remove_path", |context: NativeCallContext, path: &str| -> Fallible<()> {
        // It would otherwise stand for the working folder.
        if Path::new(path).file_name().is_none() {
            return Err(format!("`{path}` names no file or folder").into());
        }
        let path = expand_path(path, &Invocation::of(&context)?.cwd());
        let removed = if path.is_dir() { std::fs::remove_dir_all(&path) } else { std::fs::remove_file(&path) };
        Ok(removed.map_err(|error| Error::failed(format!("cannot remove it: {error}")).in_file(path))?)
    });
}

#[derive(Default, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ModelRequest {
    system: String,
    messages: Vec<Message>,
    tools: Vec<OfferedTool>,
    cache_key: String,
}

#[derive(serde::Deserialize)]
struct OfferedTool {
    name: String,
    description: String,
    schema: Value,
}

impl CommandLine {
    async fn catalog(&self, kind: &str) -> Result<Value> {
        match kind {
            "check" => Ok(check::report(&self.engine, self.flags.model().is_some(), (self.built_in)()).await),
            "scripts" => Ok(catalog::scripts(&self.paths.clone()?)),
            "paths" => {
                let Paths { home, project_dir, state, .. } = self.paths.clone()?;
                let [home, project, start] =
                    [home, project_dir, std::env::current_dir().ok()].map(|it| Some(it?.display().to_string()));
                Ok(json!({ "home": home, "project": project, "start": start, "state": state.display().to_string() }))
            }
            _ => catalog::of_engine(&self.engine.clone()?, kind).await,
        }
    }

    /// One request, with no agent, hook or tool behind it. It takes the same path to the provider as a run's.
    async fn ask_model(&self, asked: ModelRequest) -> Result<Value> {
        let engine = self.engine.clone()?;
        let (runtime, config) = (engine.runtime(), engine.config());
        let (model, settings) = (runtime.model(None)?, &config.settings);
        runtime.budget.check_price(&*model)?;
        runtime.budget.enforce()?;
        let tools =
            asked.tools.into_iter().map(|it| Arc::new(Contract::from_schema(it.name, it.description, it.schema)));
        let request = Request {
            tools: &tools.collect::<Vec<_>>(),
            may_call_tools: true,
            effort: self.flags.effort.as_deref().or(settings.reasoning_effort.as_deref()),
            cache_key: &asked.cache_key,
            ..Request::new(&asked.system, &asked.messages)
        };
        let (spent, retries) = (Budget::default(), Mutex::new(Vec::new()));
        let spend = |usage| [&spent, &runtime.budget].iter().for_each(|it| it.spend(usage, model.cost(usage)));
        let report = |progress| match progress {
            Progress::Retry { reason, .. } => retries.lock().push(reason),
            Progress::Spent(usage) => spend(usage),
            Progress::Delta(_) => {}
        };
        let limits = Limits { retries: settings.limits.retries.min(1), ..settings.limits.clone() };
        let mut answer = match model.reply(request, &limits, &report).await {
            Ok(reply) => {
                spend(reply.usage);
                json!({ "cut_short": reply.cut_short, "message": Message::Assistant(reply) })
            }
            Err(error) => json!({ "error": error.to_string() }),
        };
        (answer["usage"], answer["cost"], answer["retries"]) =
            (json!(spent.usage()), json!(spent.cost()), json!(*retries.lock()));
        serde_json::from_str(&runtime.config.keys.mask(&answer.to_string())).map_err(Error::failed)
    }
}
