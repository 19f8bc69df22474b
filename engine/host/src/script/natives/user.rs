//! Telling the user, asking them, and pausing.

use rhai::{Array, Dynamic, Map, NativeCallContext};
use serde_json::{Value, json};

use rhagent_core::script::{Fallible, Invocation, Registrar, from_json, seconds, to_json};
use rhagent_core::{Answer, Error, Field, Question};

pub fn register_notices(add: &mut Registrar) {
    add.function("log", |context: NativeCallContext, text: &str| log(&context, "info", text));
    add.function("log", |context: NativeCallContext, level: &str, text: &str| log(&context, level, text));
    add.function("notify", |context: NativeCallContext, text: &str| log(&context, "attention", text));
}

pub fn register_waits(add: &mut Registrar) {
    add.function("sleep", |context: NativeCallContext, time: i64| sleep(&context, &time.into()));
    add.function("sleep", |context: NativeCallContext, time: f64| sleep(&context, &time.into()));
    add.function("ask", |context: NativeCallContext, title: &str| ask_one(&context, title, "text", Vec::new()));
    add.function("ask", |context: NativeCallContext, title: &str, options: Array| {
        ask_one(&context, title, "select", options.iter().map(Dynamic::to_string).collect())
    });
    add.function("ask", |context: NativeCallContext, form: Map| {
        let question = serde_json::from_value(to_json(&form.into())?)
            .map_err(|error| Error::config(format!("bad form: {error}")))?;
        Ok(from_json(&json!(Invocation::of(&context)?.ask(question)?)))
    });
}

fn log(context: &NativeCallContext, level: &str, text: &str) -> Fallible<()> {
    Invocation::of(context).map(|invocation| invocation.log(level, text))
}

fn sleep(context: &NativeCallContext, time: &Dynamic) -> Fallible<()> {
    let time = seconds(time)?;
    Invocation::of(context)?.wait_for_work(async {
        tokio::time::sleep(time).await;
        Ok(())
    })
}

/// The value of a form with one field, or `()` if it was not submitted.
fn ask_one(context: &NativeCallContext, title: &str, kind: &str, options: Vec<String>) -> Fallible<Dynamic> {
    let field = Field { name: "answer".into(), kind: kind.into(), options, ..Field::default() };
    Ok(
        match Invocation::of(context)?.ask(Question { title: title.into(), description: None, fields: vec![field] })? {
            Answer::Submitted(values) => from_json(values.get("answer").unwrap_or(&Value::Null)),
            Answer::Cancelled | Answer::Undeliverable => Dynamic::UNIT,
        },
    )
}
