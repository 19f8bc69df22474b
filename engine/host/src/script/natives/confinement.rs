//! Confines the programs that scripts start, since those may run what the agent wrote.
//!
//! One that should be confined runs otherwise only with `confine: false`, or with a person's leave.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use rhagent_core::script::{Fallible, Invocation};
use rhagent_core::{Answer, Approver, Confinement, Error, Field, Grant, Memory, Place, Question};
use rhagent_sandbox::process::Launch;
use rhagent_tools::{Confined, sandbox_problem};
use rhagent_workspace::WorkingCopy;
use serde_json::{Value, json};

use crate::hosted::HostedLibrary;

/// The user has agreed that scripts' programs run unconfined, where nothing can confine them.
#[derive(Default)]
struct Agreed(AtomicBool);

/// Makes a program start where its script works, and as confined as it must be. `options` are those of `exec`.
pub fn confine(invocation: &Invocation, launch: &mut Launch, options: &Value) -> Fallible<Confined> {
    let config = &invocation.library.config;
    let place = invocation.place().cloned().unwrap_or_else(|| Place::new(config.root.clone(), config.cwd.clone()));
    let copy = WorkingCopy::of(&place).inspect(|copy| copy.enter(launch));
    let confinement = confinement_of(invocation, options, copy.is_some())?;
    let (environment, memory) = (invocation.library.environment(), memory_of(invocation));
    invocation.wait_for_work(environment.confine(launch, confinement.as_ref(), &place, &memory))
}

pub fn confinement_of(invocation: &Invocation, options: &Value, in_workspace: bool) -> Fallible<Option<Confinement>> {
    let is_asked_for = match &options["confine"] {
        Value::Bool(false) => return Ok(None),
        Value::Bool(true) => true,
        Value::Null => false,
        _ => return Err("`confine` must be true or false".into()),
    };
    let mode = match (invocation.context(), invocation.host()) {
        (Some(call), _) => call.caller.mode(),
        (None, Ok(host)) => host.runtime().mode(host.runtime().controls_of(&invocation.run_options())),
        (None, Err(_)) => invocation.library.config.mode.clone(),
    };
    if mode != "sandbox" && !in_workspace && !is_asked_for {
        return Ok(None);
    }
    if let Some(why) = sandbox_problem(&invocation.library.config.root) {
        return obtain_leave(invocation, &why).map(|()| None);
    }
    let granted = invocation.conversation_values().map(|values| values.all("extensions/sandbox")).transpose()?;
    let facts = json!({ "workspace": in_workspace, "granted": granted.unwrap_or_default() });
    let grant = invocation.library.ask("std/sandbox", "for_exec", &[facts])?;
    let mut grant: Grant = serde_json::from_value(grant).map_err(|it| Error::config(format!("bad grant: {it}")))?;
    grant.env.extend(options["env"].as_object().into_iter().flat_map(|given| given.keys().cloned()));
    Ok(Some(Confinement::Sandbox(grant.into())))
}

/// That of the script's conversation, if it has one.
fn memory_of(invocation: &Invocation) -> Memory {
    let of_call = invocation.context().map(|call| call.caller.shared_memory().clone());
    let of_hook =
        || Some(invocation.run_options().scope.logs.iter().find_map(|it| it.upgrade())?.lock().shared_memory.clone());
    of_call.or_else(of_hook).unwrap_or_else(|| invocation.library.memory.clone())
}

fn obtain_leave(invocation: &Invocation, why: &str) -> Fallible<()> {
    let agreed = memory_of(invocation).get::<Agreed>();
    if agreed.0.load(Relaxed) {
        return Ok(());
    }
    let question = Question {
        title: "Let your scripts run programs unconfined in this conversation?".into(),
        description: Some(format!("They may run what the agent wrote, and there is no sandbox here: {why}")),
        fields: vec![Field { name: "answer".into(), kind: "confirm".into(), ..Field::default() }],
    };
    let approves_all = |host: &std::sync::Arc<dyn rhagent_core::script::Host>| {
        matches!(host.runtime().controls_of(&invocation.run_options()).approver(), Some(Approver::Yes))
    };
    if invocation.host().is_ok_and(approves_all)
        || matches!(invocation.ask(question)?, Answer::Submitted(values) if values.get("answer") == Some(&true.into()))
    {
        agreed.0.store(true, Relaxed);
        return Ok(());
    }
    Err(format!("exec has no sandbox here: {why}. To run a program all the same, pass `confine: false`").into())
}
