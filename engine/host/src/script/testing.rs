//! What a `test_*` function has besides the usual: assertions, and a model that says what the test tells it to.

use super::natives::http::ScriptedHttp;
use rhagent_core::script::Library;
use std::sync::Arc;
use std::sync::OnceLock;

use rhagent_core::json::one_or_many;
use rhagent_core::script::sources::line_of;
use rhagent_core::script::{Fallible, Invocation, Package, Registrar, from_json, to_json};
use rhagent_core::text::plain;
use rhagent_core::{Error, Gate, MAIN, Place, Reply, Result, Tag, ToolCall, ToolRequest, ToolSet};
use rhagent_providers::ScriptedModel;
use rhai::{AST, Array, Dynamic, FnAccess, FnPtr, Map, Module, NativeCallContext};
use serde_json::{Value, json};

use crate::hosted::HostedLibrary;
use crate::parts::Parts;

/// The tests of a file, by name. One that would be passed over for a mistake is an error.
pub fn test_names(ast: &AST, text: &str) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for function in ast.iter_functions() {
        let Some(rest) = function.name.strip_prefix("test") else { continue };
        let is_called = text.matches(&format!("{}(", function.name)).count() > 1;
        if rest.starts_with('_') && function.params.is_empty() && function.access == FnAccess::Public {
            names.push(function.name.to_owned());
        } else if !is_called && rest.starts_with(|next: char| next == '_' || next.is_uppercase()) {
            let unrun = Error::config(format!("`{}` would never run", function.name));
            let unrun = unrun.in_file(ast.source().unwrap_or_default()).at_line(line_of(text, function.name));
            return Err(unrun.help("a test is public, takes no parameters, and has a name that starts with `test_`"));
        }
    }
    names.sort();
    Ok(names)
}

pub static TESTING: Package = Package::new("under `rhagent script test`", |add| register(add, Arc::default()));

pub fn assertions(model: Arc<ScriptedModel>) -> Arc<Module> {
    Registrar::fill(|add| register(add, model))
}

fn scripted_http<T>(library: &Library, with: impl FnOnce(&ScriptedHttp) -> T) -> T {
    with(library.memory.get::<OnceLock<Arc<ScriptedHttp>>>().get_or_init(Arc::default))
}

fn register(add: &mut Registrar, model: Arc<ScriptedModel>) {
    let check = |holds: bool, complaint: String| -> Fallible<()> { if holds { Ok(()) } else { Err(complaint.into()) } };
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
    add.function("http_replies", |context: NativeCallContext, replies: Array| {
        let replies = replies.iter().map(to_json).collect::<Fallible<Vec<_>>>()?;
        scripted_http(&Invocation::of(&context)?.library, |it| it.replies.lock().extend(replies));
        Ok(())
    });
    add.function("http_requests", |context: NativeCallContext| {
        Ok(scripted_http(&Invocation::of(&context)?.library, |it| from_json(&json!(*it.requests.lock()))))
    });
    let asked = model.clone();
    add.function("model_requests", move || Ok(from_json(&json!(*asked.requests.lock()))));
    add.function("model_replies", move |replies: Array| {
        let replies = replies.iter().map(|it| reply(&to_json(it)?)).collect::<Fallible<Vec<_>>>()?;
        model.replies.lock().extend(replies);
        Ok(())
    });
}

/// A string answers, `#{ tool, args }` or an array of those calls, `#{ error }` fails, and `#{ data }` answers in JSON.
fn reply(written: &Value) -> Fallible<Result<Reply, String>> {
    let call = |call: &Value| Some(ToolCall::new(call["tool"].as_str()?, call["args"].clone()));
    let calls = one_or_many(written).iter().map(call).collect::<Option<Vec<_>>>();
    Ok(match (written, calls) {
        (Value::String(text), _) => Ok(Reply::answer(text)),
        (_, Some(calls)) => Ok(Reply::calling(calls)),
        _ if written["error"].is_string() => Err(plain(&written["error"])),
        _ if written.get("data").is_some() => Ok(Reply::answer(written["data"].to_string())),
        _ => return Err("a reply is a string, #{ tool, args }, an array of those, #{ data } or #{ error }".into()),
    })
}

/// A request to give a policy's `on_tool`, with what the gate would fill in for that call.
fn request(context: NativeCallContext, fields: Map) -> Fallible<ToolRequest> {
    let (invocation, given) = (Invocation::of(&context)?, to_json(&fields.into())?);
    let (runtime, name) = (invocation.host()?.runtime(), plain(&given["tool"]));
    let parts = Parts::of(&runtime);
    let tools = &invocation.wait(parts.toolbox.local())?.items;
    let (gate, tag) = match tools.iter().find(|entry| entry.name() == name).map(|entry| entry.tool.contract()) {
        Some(contract) => {
            let known = || contract.parameters.iter().map(|parameter| parameter.name.as_str());
            let mut names = given["args"].as_object().into_iter().flatten().map(|(name, _)| name);
            if let Some(unknown) = names.find(|name| known().all(|known| known != *name)) {
                return Err(Error::unknown("parameter", unknown, known()).into());
            }
            (contract.gate, contract.tag)
        }
        // A test starts no server, so a server's tool is taken on trust.
        None if name.contains("__") || given["gate"].is_string() => (Gate::Approve, Tag::Mutation),
        None => return Err(Error::unknown("tool", &name, tools.iter().map(|entry| entry.name())).into()),
    };
    let place = Place::new(runtime.config.root.clone(), invocation.cwd());
    let written = given["args"]["path"].as_str().filter(|_| ["write_file", "edit_file"].contains(&&*name));
    let real = written.map(|path| invocation.library.environment().writable(&place, path)).transpose()?;
    let agent = runtime.find_agent(given["agent"].as_str().unwrap_or(MAIN));
    let effects = tools
        .iter()
        .find(|entry| entry.name() == name)
        .and_then(|entry| entry.tool.effects(given["args"].as_object().unwrap_or(&Default::default()), &place).ok());
    let mut all = json!({ "effects": effects.unwrap_or_default(),
        "args": {}, "gate": gate, "tag": tag, "agent": MAIN, "mode": runtime.mode(&runtime.controls), "interactive": true,
        "read_only": agent.is_ok_and(|agent| agent.tools == ToolSet::ReadOnly), "blocked": false,
        "root": place.root.to_string_lossy(), "cwd": place.cwd.to_string_lossy(),
        "aliases": real.as_ref().map_or(Vec::new(), |real| rhagent_tools::aliases_of(&parts.config, real, &place.root)),
        "path": real.as_ref().map(|real| real.strip_prefix(&place.root).unwrap_or(real).to_string_lossy()),
    });
    given.as_object().into_iter().flatten().for_each(|(name, value)| all[name] = value.clone());
    Ok(serde_json::from_value(all).map_err(Error::config)?)
}
