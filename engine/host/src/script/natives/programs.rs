//! Programs and searches, which a user's own script or tool can wait for.

use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use rhagent_config::expand_path;
use rhagent_core::Error;
use rhagent_core::script::{Fallible, Invocation, Registrar, from_json, seconds, to_json};
use rhagent_core::text::plain;
use rhagent_sandbox::process::Launch;
use rhagent_tools::{CommandVariables, files_matching};
use rhai::{Array, Dynamic, Map, NativeCallContext};
use serde_json::{Value, json};

use super::confinement::confine;
use crate::executed::Executed;
use crate::hosted::HostedLibrary;
use crate::script::lint::faults_of_draft;

pub fn register(add: &mut Registrar) {
    add.function("exec", |context: NativeCallContext, argv: Array| exec(&context, &argv, Map::new()));
    add.function("exec", |context: NativeCallContext, argv: Array, options: Map| exec(&context, &argv, options));
    add.function("set_env", |context: NativeCallContext, name: &str, value: &str| {
        let invocation = Invocation::of(&context)?;
        let log = invocation.hook_context.as_ref().and_then(|hook| hook.options.scope.logs.first()?.upgrade());
        let variables = log.ok_or("only a hook can set a variable")?.lock().shared_memory.get::<CommandVariables>();
        if name.is_empty() || name.contains(['=', '\0']) || value.contains('\0') {
            return Err(format!("`{name}` cannot be set to that").into());
        }
        invocation.library.environment().config.keys.remember_if_secret(name, value);
        variables.0.lock().insert(name.into(), value.into());
        Ok(())
    });
    add.function("glob", |context: NativeCallContext, glob: &str| {
        Ok(files_matching(&Invocation::of(&context)?.cwd(), glob)?.map(Dynamic::from).collect::<Array>())
    });
    add.function("file_times", |context: NativeCallContext, glob: &str| {
        let cwd = Invocation::of(&context)?.cwd();
        let stamp = |path: String| {
            let file = cwd.join(&path).metadata().ok()?;
            // Unlike the time of its content, this one also moves when a file is renamed or restored.
            Some((path.into(), (file.ctime() as f64 + file.ctime_nsec() as f64 / 1e9).into()))
        };
        Ok(files_matching(&cwd, glob)?.filter_map(stamp).collect::<Map>())
    });
    add.function("check_extension", |context: NativeCallContext, code: &str| {
        let library = &Invocation::of(&context)?.library;
        Ok(faults_of_draft(library, code).iter().map(|it| Dynamic::from(it.to_string())).collect::<Array>())
    });
}

/// What a script's `exec` asks for.
pub struct Command {
    pub launch: Launch,
    pub input: Option<String>,
    pub timeout: Duration,
    pub options: Value,
}

impl Command {
    pub fn new(invocation: &Invocation, argv: &[Dynamic], options: Map) -> Fallible<Self> {
        const OPTIONS: [&str; 5] = ["cwd", "stdin", "env", "timeout_seconds", "confine"];
        if let Some(unknown) = options.keys().find(|name| !OPTIONS.contains(&name.as_str())) {
            return Err(Error::unknown("option", unknown, OPTIONS).into());
        }
        let usual = Duration::from_secs(invocation.library.config.limits.shell_seconds.get());
        let timeout = options.get("timeout_seconds").map_or(Ok(usual), seconds)?;
        let options = to_json(&options.into())?;
        let argv: Vec<String> = argv.iter().map(Dynamic::to_string).collect();
        let mut launch = Launch::new(&argv, &expand_path(&plain(&options["cwd"]), &invocation.cwd()));
        launch.env.extend(invocation.library.environment().config.keys.exported());
        for (name, value) in options["env"].as_object().into_iter().flatten() {
            launch.env.retain(|(known, _)| known != name.as_str());
            launch.env.push((name.into(), plain(value).into()));
        }
        Ok(Self { launch, input: (!options["stdin"].is_null()).then(|| plain(&options["stdin"])), timeout, options })
    }
}

fn exec(context: &NativeCallContext, argv: &[Dynamic], options: Map) -> Fallible<Dynamic> {
    let invocation = Invocation::of(context)?;
    let Command { mut launch, input, timeout, options } = Command::new(&invocation, argv, options)?;
    let confined = confine(&invocation, &mut launch, &options)?;
    let environment = invocation.library.environment();
    let executed = Executed::of(launch, confined, input.as_deref(), timeout, &environment);
    Ok(from_json(&json!(invocation.wait_for_work(executed)?)))
}
