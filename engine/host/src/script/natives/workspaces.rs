//! Workspaces as values.

use super::chats::conversation_of;
use crate::parts::Parts;
use rhagent_config::expand_path;
use rhagent_core::text::plain;
use rhagent_tools::Environment;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use rhagent_core::script::{Fallible, Invocation, Registrar, from_json};
use rhagent_core::{DirectCall, Error, Workplace};
use rhagent_workspace::{Tracker, names};
use rhai::{Array, Dynamic, Map, NativeCallContext};
use serde_json::json;

use super::confinement::confinement_of;
use super::programs::Command;
use crate::project::{Workspace, workspace_of};

/// The user has been told what workspaces lack here.
#[derive(Default)]
struct Told(AtomicBool);

/// A workspace as scripts hold it, so that the core can put a run in it.
type Handle = Arc<dyn Workplace>;

fn inner(handle: &Handle) -> Fallible<&Workspace> {
    (&**handle as &dyn std::any::Any).downcast_ref().ok_or_else(|| "this is no workspace".into())
}

pub fn register(add: &mut Registrar) {
    add.value::<Handle>("Workspace", |_| "workspace".into());
    add.function("workspace", |context: NativeCallContext| workspace(&context, None));
    add.function("workspace", |context: NativeCallContext, folder: &str| workspace(&context, Some(folder)));
    add.function("exec", |context: NativeCallContext, it: Handle, argv: Array| {
        exec(&context, inner(&it)?, &argv, Map::new())
    });
    add.function("exec", |context: NativeCallContext, it: Handle, argv: Array, options: Map| {
        exec(&context, inner(&it)?, &argv, options)
    });
    add.function("diff", |context: NativeCallContext, it: Handle| {
        Invocation::of(&context)?.wait_for_work(inner(&it)?.diff())
    });
    add.function("describe", |context: NativeCallContext, it: Handle| {
        Invocation::of(&context)?.wait_for_work(inner(&it)?.describe())
    });
    add.function("apply", |context: NativeCallContext, it: Handle| {
        let (invocation, workspace) = (Invocation::of(&context)?, inner(&it)?);
        let files = invocation.wait_for_work(workspace.apply());
        warn(&invocation, workspace);
        files.map(as_array)
    });
    add.function("apply", |context: NativeCallContext, it: Handle, chat: Dynamic, prompt: &str| {
        let (invocation, workspace) = (Invocation::of(&context)?, inner(&it)?);
        let conversation = conversation_of(&chat).ok_or("expected a chat")?;
        let (tracker, mut files) = (Arc::new(Tracker::new(workspace.store(), None, false)), Vec::new());
        let (sender, changes) = std::sync::mpsc::channel();
        let added = conversation.add_turn(prompt, || {
            let applied =
                invocation.wait(workspace.apply_in_turn(Some(tracker.clone()), move |all| drop(sender.send(all))));
            tracker.end_turn(&drop);
            files = applied.map_err(|_| Error::interrupted())??;
            let answer = format!("I did this in a workspace, and it changed: {}", names(&files, &tracker.store.root));
            Ok((answer, changes.try_iter().flatten().collect()))
        });
        warn(&invocation, workspace);
        Ok(added.map(|()| as_array(files))?)
    });
    add.function("discard", |it: Handle| {
        inner(&it)?.discard();
        Ok(())
    });
    add.function("keep", |it: Handle| Ok(inner(&it)?.keep()?.to_string_lossy().into_owned()));
    add.property("path", |it: &mut Handle| Ok(inner(it)?.path()?.to_string_lossy().into_owned()));
}

fn warn(invocation: &Invocation, workspace: &Workspace) {
    workspace.take_warnings().iter().for_each(|warning| invocation.log("warning", warning));
}

fn as_array(files: Vec<PathBuf>) -> Array {
    files.iter().map(|file| file.display().to_string().into()).collect()
}

fn workspace(context: &NativeCallContext, folder: Option<&str>) -> Fallible<Handle> {
    let invocation = Invocation::of(context)?;
    let (runtime, options) = (invocation.host()?.runtime(), invocation.run_options());
    if folder.is_none() && invocation.place().is_some_and(|place| place.root != runtime.config.root) {
        return Err("this script works in a copy of the project already, and cannot make another".into());
    }
    let own = Parts::of(&runtime).toolbox.environment.clone();
    let environment = match folder {
        Some(folder) => {
            let config = own.config.for_folder(&expand_path(folder, &invocation.cwd()))?;
            Arc::new(Environment::new(config.into(), own.children.clone()))
        }
        None => own,
    };
    let (events, cancel) = (invocation.sink(), invocation.cancel.clone());
    let call = DirectCall { options, events, cancel, ..DirectCall::new("script") };
    let workspace = invocation.wait_for_work(workspace_of(environment, call, runtime.clone()))?;
    // So that a journal tells the same task in two folders apart.
    folder.into_iter().for_each(|folder| workspace.set_mark(folder.into()));
    if let Some(limitation) = workspace.limitation()
        && !runtime.memory.get::<Told>().0.swap(true, Relaxed)
    {
        invocation.log("warning", &limitation);
    }
    warn(&invocation, &workspace);
    Ok(Arc::new(workspace))
}

fn exec(context: &NativeCallContext, workspace: &Workspace, argv: &[Dynamic], options: Map) -> Fallible<Dynamic> {
    let invocation = Invocation::of(context)?;
    let Command { mut launch, input, timeout, options } = Command::new(&invocation, argv, options)?;
    if workspace.source() != invocation.library.config.root {
        launch.cwd = expand_path(&plain(&options["cwd"]), workspace.source());
    }
    let confinement = confinement_of(&invocation, &options, true)?;
    let work = workspace.execute(launch, confinement, input.as_deref(), timeout, options);
    Ok(from_json(&json!(invocation.wait_for_work(work)?)))
}
