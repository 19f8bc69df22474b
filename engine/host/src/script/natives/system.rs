//! Programs and questions to the user: what a user's own script or tool can wait for besides tools.

use std::time::Duration;

use rhagent_config::expand_path;
use rhagent_core::text::plain;
use rhagent_core::{Answer, Error, Field, Question};
use rhagent_sandbox::process::Launch;
use rhagent_tools::files_matching;
use rhagent_workspace::WorkingCopy;
use rhai::{Array, Dynamic, Map, NativeCallContext};
use serde_json::{Value, json};

use crate::agent::Executed;
use crate::script::invocation::Invocation;
use crate::script::package::Registrar;
use crate::script::value::{Fallible, from_json, seconds, to_json};

pub fn register(add: &mut Registrar) {
    add.function("sleep", |context: NativeCallContext, time: i64| sleep(&context, &time.into()));
    add.function("sleep", |context: NativeCallContext, time: f64| sleep(&context, &time.into()));
    add.function("exec", |context: NativeCallContext, argv: Array| exec(&context, &argv, Map::new()));
    add.function("exec", |context: NativeCallContext, argv: Array, options: Map| exec(&context, &argv, options));
    add.function("glob", |context: NativeCallContext, glob: &str| {
        Ok(files_matching(&Invocation::of(&context)?.cwd(), glob)?.map(Dynamic::from).collect::<Array>())
    });
    add.function("check_extension", |context: NativeCallContext, code: &str| {
        let library = &Invocation::of(&context)?.library;
        Ok((library.check_extension)(library, code).iter().map(|it| Dynamic::from(it.to_string())).collect::<Array>())
    });
    add.function("ask", |context: NativeCallContext, title: &str| ask_one(&context, title, "text", Vec::new()));
    add.function("ask", |context: NativeCallContext, title: &str, options: Array| {
        ask_one(&context, title, "select", options.iter().map(Dynamic::to_string).collect())
    });
    add.function("ask", |context: NativeCallContext, form: Map| {
        let question = serde_json::from_value(to_json(&form.into())?)
            .map_err(|error| Error::config(format!("bad form: {error}")))?;
        Ok(from_json(&json!(ask(&context, question)?)))
    });
}

fn sleep(context: &NativeCallContext, time: &Dynamic) -> Fallible<()> {
    let time = seconds(time)?;
    Invocation::of(context)?.wait_for_work(async {
        tokio::time::sleep(time).await;
        Ok(())
    })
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
        const OPTIONS: [&str; 4] = ["cwd", "stdin", "env", "timeout_seconds"];
        if let Some(unknown) = options.keys().find(|name| !OPTIONS.contains(&name.as_str())) {
            return Err(Error::unknown("option", unknown, OPTIONS).into());
        }
        let usual = Duration::from_secs(invocation.library.config.settings.limits.shell_seconds.get());
        let timeout = options.get("timeout_seconds").map_or(Ok(usual), seconds)?;
        let options = to_json(&options.into())?;
        let argv: Vec<String> = argv.iter().map(Dynamic::to_string).collect();
        let mut launch = Launch::new(&argv, &expand_path(&plain(&options["cwd"]), &invocation.cwd()));
        for (name, value) in options["env"].as_object().into_iter().flatten() {
            launch.env.retain(|(known, _)| known != name.as_str());
            launch.env.push((name.into(), plain(value).into()));
        }
        Ok(Self { launch, input: (!options["stdin"].is_null()).then(|| plain(&options["stdin"])), timeout, options })
    }
}

fn exec(context: &NativeCallContext, argv: &[Dynamic], options: Map) -> Fallible<Dynamic> {
    let invocation = Invocation::of(context)?;
    let Command { mut launch, input, timeout, .. } = Command::new(&invocation, argv, options)?;
    // A hook or a tool of a run in a workspace works there too.
    invocation.place().and_then(WorkingCopy::of).inspect(|copy| copy.enter(&mut launch));
    let executed = Executed::of(launch, input.as_deref(), timeout, &invocation.library.environment);
    Ok(from_json(&json!(invocation.wait_for_work(executed)?)))
}

/// The value of a form with one field, or `()` if it was not submitted.
fn ask_one(context: &NativeCallContext, title: &str, kind: &str, options: Vec<String>) -> Fallible<Dynamic> {
    let field = Field { name: "answer".into(), kind: kind.into(), options, ..Field::default() };
    Ok(match ask(context, Question { title: title.into(), description: None, fields: vec![field] })? {
        Answer::Submitted(values) => from_json(values.get("answer").unwrap_or(&Value::Null)),
        Answer::Cancelled | Answer::Undeliverable => Dynamic::UNIT,
    })
}

fn ask(context: &NativeCallContext, question: Question) -> Fallible<Answer> {
    let invocation = Invocation::of(context)?;
    if let Some(call) = invocation.context() {
        return invocation.wait_for_others(call.caller.ask(question));
    }
    let (runtime, report) = (invocation.host()?.runtime(), |kind| invocation.emit(kind));
    invocation.wait_for_others(runtime.controls_of(&invocation.run_options()).ask(
        question,
        &runtime.config.keys,
        report,
    ))
}
