//! Workspaces as values, and `once`.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use rhai::{Array, Dynamic, FnPtr, Map, NativeCallContext};
use serde_json::json;

use super::system::Command;
use crate::agent::{DirectCall, RunOptions, Workspace};
use crate::script::invocation::Invocation;
use crate::script::package::Registrar;
use crate::script::value::{Fallible, from_json, to_arguments, to_json};

/// The user has been told what workspaces lack here.
#[derive(Default)]
struct Told(AtomicBool);

/// Lays a script's map of options over `options`. A workspace is the one that is not JSON.
pub fn with_options(mut options: RunOptions, mut fields: Map) -> Fallible<RunOptions> {
    if let Some(given) = fields.remove("workspace").filter(|given| !given.is_unit()) {
        let workspace = given.flatten().try_cast::<Workspace>();
        options = options.workspace(&workspace.ok_or("bad option `workspace`: give what `workspace()` returns")?);
    }
    Ok(options.with_fields(&to_arguments(fields)?)?)
}

pub fn register(add: &mut Registrar) {
    add.value::<Workspace>("Workspace", |_| "workspace".into());
    add.function("workspace", |context: NativeCallContext| {
        let invocation = Invocation::of(&context)?;
        let (runtime, options) = (invocation.host()?.runtime(), invocation.run_options());
        if invocation.place().is_some_and(|place| place.root != runtime.config.paths.root) {
            return Err("this script works in a copy of the project already, and cannot make another".into());
        }
        let call = DirectCall {
            options,
            events: invocation.sink(),
            cancel: invocation.cancel.clone(),
            ..DirectCall::new("script")
        };
        let workspace = invocation.wait_for_work(call.workspace(runtime))?;
        if let Some(limitation) = workspace.limitation()
            && !invocation.library.environment.memory.get::<Told>().0.swap(true, Relaxed)
        {
            invocation.log("warning", &limitation);
        }
        Ok(workspace)
    });
    add.function("exec", |context: NativeCallContext, it: Workspace, argv: Array| {
        exec(&context, &it, &argv, Map::new())
    });
    add.function("exec", |context: NativeCallContext, it: Workspace, argv: Array, options: Map| {
        exec(&context, &it, &argv, options)
    });
    add.function("diff", |context: NativeCallContext, it: Workspace| {
        Invocation::of(&context)?.wait_for_work(it.diff())
    });
    add.function("apply", |context: NativeCallContext, it: Workspace| {
        let files = Invocation::of(&context)?.wait_for_work(it.apply())?;
        Ok(files.iter().map(|file| Dynamic::from(file.to_string_lossy().into_owned())).collect::<Array>())
    });
    add.function("discard", |it: Workspace| {
        it.discard();
        Ok(())
    });
    add.function("keep", |it: Workspace| Ok(it.keep()?.to_string_lossy().into_owned()));
    add.property("path", |it: &mut Workspace| Ok(it.path()?.to_string_lossy().into_owned()));

    add.function("once", |context: NativeCallContext, key: &str, work: FnPtr| -> Fallible<Dynamic> {
        let journal = Invocation::of(&context)?.run_options().journal;
        let entry = journal.map(|journal| journal.entry(json!(["once", key]))).transpose()?;
        if let Some(done) = entry.as_ref().and_then(|entry| entry.done.as_ref()) {
            return Ok(from_json(&done.value));
        }
        let call = || work.call_within_context(&context, ());
        let value = to_json(&entry.as_ref().map_or_else(call, |entry| entry.enclose(call))?)?;
        entry.inspect(|entry| entry.finish(value.clone(), Vec::new()));
        Ok(from_json(&value))
    });
}

fn exec(context: &NativeCallContext, workspace: &Workspace, argv: &[Dynamic], options: Map) -> Fallible<Dynamic> {
    let invocation = Invocation::of(context)?;
    let Command { launch, input, timeout, options } = Command::new(&invocation, argv, options)?;
    Ok(from_json(&json!(invocation.wait_for_work(workspace.execute(launch, input.as_deref(), timeout, options))?)))
}
