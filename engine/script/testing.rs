//! What a `test_*` function has besides the usual: assertions, and a model that says what the test tells it to.

use std::sync::Arc;

use rhai::{AST, Array, Dynamic, FnPtr, Map, Module, NativeCallContext};
use serde_json::{Value, json};

use super::overrides::functions_of;
use super::{Fallible, Invocation, from_json, to_json};
use crate::model::ScriptedModel;
use crate::types::text::plain;
use crate::types::{Error, Gate, Reply, Tag, ToolCall, ToolRequest};

/// The tests of a file, by name.
pub fn test_names(ast: &AST) -> Vec<String> {
    functions_of(ast).into_iter().map(|function| function.name).filter(|name| name.starts_with("test_")).collect()
}

pub fn assertions(model: Arc<ScriptedModel>) -> Module {
    let mut module = Module::new();
    let check = |holds: bool, complaint: String| -> Fallible<()> { if holds { Ok(()) } else { Err(complaint.into()) } };
    let mut add = super::natives::Registrar(&mut module);
    add.function("assert", move |holds: bool| check(holds, "the assertion failed".into()));
    add.function("assert", move |holds: bool, message: &str| check(holds, message.into()));
    add.function("assert_eq", move |actual: Dynamic, expected: Dynamic| {
        let (actual, expected) = (to_json(&actual)?, to_json(&expected)?);
        check(actual == expected, format!("expected {expected}, got {actual}"))
    });
    add.function("assert_contains", move |whole: Dynamic, part: Dynamic| {
        let (whole, part) = (to_json(&whole)?, to_json(&part)?);
        let holds =
            whole.as_array().map_or_else(|| plain(&whole).contains(&plain(&part)), |items| items.contains(&part));
        check(holds, format!("expected {whole} to contain {part}"))
    });
    add.function("assert_throws", move |context: NativeCallContext, work: FnPtr, part: &str| {
        let thrown =
            work.call_within_context::<Dynamic>(&context, ()).err().ok_or("expected an error, and there was none")?;
        let said = Invocation::of(&context)?.library.explain(&thrown, "");
        check(said.message().contains(part), format!("expected an error that says {part:?}, got {:?}", said.message()))
    });
    add.function("tool_request", request);
    let asked = model.clone();
    add.function("model_requests", move || Ok(from_json(&json!(*asked.requests.lock()))));
    add.function("model_replies", move |replies: Array| {
        let replies = replies.iter().map(|it| reply(&to_json(it)?)).collect::<Fallible<Vec<_>>>()?;
        model.replies.lock().extend(replies);
        Ok(())
    });
    module
}

/// A string answers, `#{ tool, args }` or an array of those calls, `#{ error }` fails, and `#{ data }` answers in JSON.
fn reply(written: &Value) -> Fallible<Result<Reply, String>> {
    let call = |call: &Value| Some(ToolCall::new(call["tool"].as_str()?, call["args"].clone()));
    let calls = written
        .as_array()
        .map_or(std::slice::from_ref(written), Vec::as_slice)
        .iter()
        .map(call)
        .collect::<Option<Vec<_>>>();
    Ok(match (written, calls) {
        (Value::String(text), _) => Ok(Reply::answer(text)),
        (_, Some(calls)) => Ok(Reply::calling(calls)),
        _ if written["error"].is_string() => Err(plain(&written["error"])),
        _ if written.get("data").is_some() => Ok(Reply::answer(written["data"].to_string())),
        _ => return Err("a reply is a string, #{ tool, args }, an array of those, #{ data } or #{ error }".into()),
    })
}

/// A request to give a policy's `on_tool`. A known tool brings its own gate and tag.
fn request(context: NativeCallContext, fields: Map) -> Fallible<ToolRequest> {
    let (invocation, given) = (Invocation::of(&context)?, to_json(&fields.into())?);
    let runtime = invocation.host()?.runtime();
    let known = invocation.wait(runtime.toolbox.local())?.items.iter().find(|entry| given["tool"] == entry.name());
    let (gate, tag) = known.map(|it| it.tool.contract()).map_or((Gate::Approve, Tag::Mutation), |it| (it.gate, it.tag));
    let path = Some(&given["args"]["path"]).filter(|_| given["tool"] == "write_file" || given["tool"] == "edit_file");
    let mut all = json!({
        "args": {}, "gate": gate, "tag": tag, "agent": "main", "mode": runtime.mode(),
        "interactive": true, "read_only": false, "blocked": false, "path": path,
    });
    given.as_object().into_iter().flatten().for_each(|(name, value)| all[name] = value.clone());
    Ok(serde_json::from_value(all).map_err(Error::config)?)
}
