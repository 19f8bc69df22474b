//! Programs, files, state and the user: what a user's own script or tool can reach besides tools.

use std::time::Duration;

use rhai::{Array, Dynamic, Map, NativeCallContext};
use serde_json::{Value, json};

use super::{Fallible, Registrar, from_json, seconds, to_json};
use crate::config::disk::{self, Access};
use crate::config::{Store, expand_path};
use crate::process::{Launch, Program};
use crate::script::{Invocation, Privileges, Stream};
use crate::tools::files_matching;
use crate::types::text::{MESSAGE_LIMIT, plain};
use crate::types::{Answer, Error, Field, Question};

/// The value of `state`, for the scripts that have one.
pub fn state_of(invocation: &Invocation) -> Option<Dynamic> {
    match &invocation.privileges {
        Privileges::Tool(_, store) => Some(Dynamic::from(store.clone())),
        Privileges::Live(_) => Some(Dynamic::from(Store::new(&invocation.library.config.paths, &invocation.owner))),
        Privileges::Hook | Privileges::Sandbox(_) => None,
    }
}

pub fn register(add: &mut Registrar) {
    add.function("sleep", |context: NativeCallContext, time: i64| sleep(&context, &time.into()));
    add.function("sleep", |context: NativeCallContext, time: f64| sleep(&context, &time.into()));
    add.function("exec", |context: NativeCallContext, argv: Array| exec(&context, &argv, Map::new()));
    add.function("exec", |context: NativeCallContext, argv: Array, options: Map| exec(&context, &argv, options));
    add.function("write_text", |context: NativeCallContext, path: &str, text: &str| {
        let written = disk::write_atomic(
            &expand_path(path, &Invocation::of(&context)?.cwd()),
            text.as_bytes(),
            Access::Unchanged,
        );
        Ok(written.map_err(|error| Error::failed(format!("cannot write {path}: {error}")))?)
    });
    add.function("glob", |context: NativeCallContext, glob: &str| {
        Ok(files_matching(&Invocation::of(&context)?.cwd(), glob)?.map(Dynamic::from).collect::<Array>())
    });
    add.function("log", |context: NativeCallContext, text: &str| log(&context, "info", text));
    add.function("log", |context: NativeCallContext, level: &str, text: &str| log(&context, level, text));

    add.value::<Store>("State", |_| "state".into());
    let get = |store: &mut Store, key: &str| Ok(store.values()?.get(key).map(from_json).unwrap_or_default());
    add.function("get", get);
    add.function("index$get$", get);
    add.function("set", |store: &mut Store, key: &str, value: Dynamic| Ok(store.set(key, Some(to_json(&value)?))?));
    add.function("remove", |store: &mut Store, key: &str| Ok(store.set(key, None)?));
    add.function("keys", |store: &mut Store| Ok(store.values()?.keys().map(|key| key.into()).collect::<Array>()));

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

fn exec(context: &NativeCallContext, argv: &[Dynamic], options: Map) -> Fallible<Dynamic> {
    const OPTIONS: [&str; 4] = ["cwd", "stdin", "env", "timeout_seconds"];
    let invocation = Invocation::of(context)?;
    if let Some(unknown) = options.keys().find(|name| !OPTIONS.contains(&name.as_str())) {
        return Err(Error::unknown("option", unknown, OPTIONS).into());
    }
    let environment = &invocation.library.environment;
    let usual = Duration::from_secs(environment.config.settings.limits.shell_seconds.get());
    let timeout = options.get("timeout_seconds").map_or(Ok(usual), seconds)?;
    let options = to_json(&options.into())?;
    let argv: Vec<String> = argv.iter().map(Dynamic::to_string).collect();
    let cwd = expand_path(&plain(&options["cwd"]), &invocation.cwd());
    let mut launch = environment.launch(&argv.iter().map(String::as_str).collect::<Vec<_>>(), &cwd, false);
    for (name, value) in options["env"].as_object().into_iter().flatten() {
        launch.env.retain(|(known, _)| known != name.as_str());
        launch.env.push((name.into(), plain(value).into()));
    }
    let (input, launch) =
        (plain(&options["stdin"]), Launch { stdin: !options["stdin"].is_null(), merge_output: false, ..launch });
    let program = Program { input: &input, ..Program::new(launch, timeout, MESSAGE_LIMIT) };
    let finished = invocation.wait_for_work(program.run(&environment.children))?;
    let program = argv.first().map_or("", String::as_str);
    let code = finished.code.map_err(|why| format!("{program} {why}"))?;
    if finished.stdout.dropped > 0 {
        return Err(format!("{program} printed more than 32 MB").into());
    }
    Ok(from_json(&json!({ "code": code, "stdout": finished.stdout.text, "stderr": finished.stderr.text })))
}

fn log(context: &NativeCallContext, level: &str, text: &str) -> Fallible<()> {
    let invocation = Invocation::of(context)?;
    match invocation.context() {
        Some(call) => call.log(level, text),
        None if level == "info" => (invocation.printer)(Stream::Err, text),
        None => (invocation.printer)(Stream::Err, &format!("{level}: {text}")),
    }
    Ok(())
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
    let user = invocation.host()?.runtime().controls.read().user.clone();
    user.map_or(Ok(Answer::Undeliverable), |user| invocation.wait_for_others(user.ask("script", question)))
}
