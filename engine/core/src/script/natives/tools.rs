//! Tools as values. Every call made here passes the gate.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use rhai::{Array, Dynamic, Map, NativeCallContext};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use crate::gate::direct::DirectCall;
use crate::runtime::options::RunOptions;
use crate::script::invocation::Invocation;
use crate::script::package::Registrar;
use crate::script::value::{Fallible, from_json, to_arguments, to_json};
use crate::types::{Arguments, Contract, Error, Output, Result};

#[derive(Clone)]
pub struct ToolValue(pub Arc<Contract>);

/// An object whose methods are tools, such as the `greet` of `greet.hello`.
#[derive(Clone)]
pub struct Object(pub String);

pub fn register(add: &mut Registrar) {
    add.function("traced", |context: NativeCallContext, work: rhai::FnPtr| {
        let library = Invocation::of(&context)?.library.clone();
        work.call_within_context::<Dynamic>(&context, ()).map_err(|error| {
            let is_slip =
                error.is_catchable() && !matches!(error.unwrap_inner(), rhai::EvalAltResult::ErrorRuntime(..));
            if is_slip { library.explain(&error, "").into() } else { error }
        })
    });
    add.value::<ToolValue>("Tool", |tool| format!("tool({})", tool.0.name));
    add.json_form("Tool", |it| it.read_lock::<ToolValue>().map(|tool| json!(tool.0)));
    add.function("tool", |context: NativeCallContext, name: &str| find(&*Invocation::of(&context)?, name));
    add.function("tools", |context: NativeCallContext| {
        Ok(contracts(&*Invocation::of(&context)?, None)?
            .into_iter()
            .map(|it| Dynamic::from(ToolValue(it)))
            .collect::<Array>())
    });
    add.property("name", |tool: &mut ToolValue| Ok(tool.0.name.clone()));
    add.property("description", |tool: &mut ToolValue| Ok(tool.0.description.clone()));
    add.property("contract", |tool: &mut ToolValue| Ok(from_json(&json!(tool.0))));
    add.function("run", |context: NativeCallContext, tool: ToolValue| {
        run(&*Invocation::of(&context)?, &tool, Arguments::new())
    });
    add.function("run", |context: NativeCallContext, tool: ToolValue, args: Map| {
        run(&*Invocation::of(&context)?, &tool, to_arguments(args)?)
    });

    add.value::<Object>("Object", |object| object.0.clone());
    add.function("index$get$", |context: NativeCallContext, object: &mut Object, member: &str| {
        let (invocation, name) = (Invocation::of(&context)?, format!("{}.{member}", object.0));
        match find(&invocation, &name) {
            Ok(tool) => Ok(Dynamic::from(tool)),
            Err(_) if member == "contract" => {
                let mut members = contracts(&invocation, None)?;
                members.retain(|tool| tool.name.strip_prefix(&object.0).is_some_and(|it| it.starts_with('.')));
                Ok(from_json(&json!({ "version": 1, "name": object.0, "members": members })))
            }
            Err(unknown) => as_object(&invocation, &name)?.ok_or(unknown),
        }
    });
}

/// Carries out `greet.hello("Ada")`, which Rhai knows no function for.
pub fn call_method(invocation: &Invocation, method: &str, args: &[&mut Dynamic]) -> Fallible<Option<Dynamic>> {
    let name = args.first().and_then(|it| it.read_lock::<Object>()).map(|it| format!("{}.{method}", it.0));
    // Rhai tries a property's getter before it falls back on the indexer.
    let Some(name) = name.filter(|_| !method.contains('$')) else { return Ok(None) };
    let tool = find(invocation, &name)?;
    let values = args[1..].iter().map(|value| to_json(value)).collect::<Fallible<_>>()?;
    run(invocation, &tool, tool.0.name_arguments(values)?).map(Some)
}

/// The tools that the script can call. To find one by `name`, only the server that could have it is started.
pub fn contracts(invocation: &Invocation, name: Option<&str>) -> Fallible<Vec<Arc<Contract>>> {
    if let Some(context) = invocation.context() {
        return Ok(context.caller.tools());
    }
    let runtime = invocation.host()?.runtime();
    let wait = name.is_some() || runtime.controls.waits_for_servers();
    let all = invocation.wait(runtime.toolbox.find(name, wait))?;
    match all.problems.into_iter().next() {
        Some(problem) if name.is_some() => Err(problem.error.into()),
        _ => Ok(all.items.iter().map(|entry| entry.tool.contract().clone()).collect()),
    }
}

fn find(invocation: &Invocation, name: &str) -> Fallible<ToolValue> {
    let known = contracts(invocation, Some(name))?;
    let found = known.iter().find(|contract| contract.name == name || contract.model_name() == name).cloned();
    Ok(ToolValue(
        found.ok_or_else(|| Error::unknown("tool", name, known.iter().map(|contract| contract.name.as_str())))?,
    ))
}

pub fn as_object(invocation: &Invocation, name: &str) -> Fallible<Option<Dynamic>> {
    let prefix = format!("{name}.");
    let has_members = contracts(invocation, Some(name))?.iter().any(|contract| contract.name.starts_with(&prefix));
    Ok(has_members.then(|| Dynamic::from(Object(name.into()))))
}

fn run(invocation: &Invocation, tool: &ToolValue, args: Arguments) -> Fallible<Dynamic> {
    let output = invocation.wait_for_others(call(invocation, tool, args, invocation.work())?)?;
    Ok(from_json(&output.map_err(|error| invocation.throw(error))?.into_value()))
}

/// Starts a call. It is a task of its own, so that it reports its result even if the script is ended first.
pub fn call(
    invocation: &Invocation,
    tool: &ToolValue,
    args: Arguments,
    cancel: CancellationToken,
) -> Fallible<BoxFuture<'static, Result<Output>>> {
    let name = tool.0.name.clone();
    invocation.count_call(&name)?;
    let task = match invocation.context() {
        Some(context) => {
            let context = crate::types::ToolContext { cancel, ..context.clone() };
            tokio::spawn(async move { context.call(&name, args).await })
        }
        None => {
            let (mut options, events) = (RunOptions { tools: None, ..invocation.run_options() }, invocation.sink());
            options.scope.background = Some(invocation.background());
            let (direct, runtime) =
                (DirectCall { options, events, cancel, ..DirectCall::new("script") }, invocation.host()?.runtime());
            tokio::spawn(async move { direct.run(runtime, &name, args).await })
        }
    };
    Ok(task.map(|ended| ended.map_err(Error::failed)?).boxed())
}
