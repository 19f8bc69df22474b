//! Agents as values, and the script's own arguments and end.

use std::sync::Arc;

use rhai::{Array, Dynamic, EvalAltResult, Map, NativeCallContext, Position};
use serde_json::json;

use super::jobs::Job;
use crate::catalog::agent_from_fields;
use rhagent_core::script::{Fallible, Invocation, Registrar, from_json, to_arguments};
use rhagent_core::{Agent, Conversation, Error, Origin, RunOptions, Workplace};

#[derive(Clone)]
pub struct AgentValue {
    agent: Arc<Agent>,
    /// It is looked up again for each run, so that a reload reaches it.
    in_roster: bool,
}

pub fn register(add: &mut Registrar) {
    register_agents(add);

    add.function("modes", |context: NativeCallContext| {
        let modes = Invocation::of(&context)?.host()?.runtime().hooks.modes().into_iter();
        Ok(from_json(&modes.map(|(name, description)| json!({ "name": name, "description": description })).collect()))
    });
    add.function("reload", |context: NativeCallContext| Ok(Invocation::of(&context)?.host()?.reload()?));
    add.function("args", |context: NativeCallContext| Ok(from_json(&json!(Invocation::of(&context)?.args))));
    add.function("exit", |context: NativeCallContext| exit(&context, 0));
    add.function("exit", |context: NativeCallContext, code: i64| exit(&context, code));
}

fn register_agents(add: &mut Registrar) {
    add.value::<AgentValue>("Agent", |it| format!("agent({})", it.agent.name));
    add.json_form("Agent", |it| it.read_lock::<AgentValue>().map(|it| json!(it.agent)));
    add.function("agent", |context: NativeCallContext, name: &str| {
        Ok(AgentValue { agent: Invocation::of(&context)?.host()?.runtime().find_agent(name)?, in_roster: true })
    });
    add.function("agent", |fields: Map| {
        let agent = agent_from_fields("agent", &to_arguments(fields)?, Origin::Program)?;
        Ok(AgentValue { agent: agent.into(), in_roster: false })
    });
    add.function("agents", |context: NativeCallContext| {
        let runtime = Invocation::of(&context)?.host()?.runtime();
        let value = |agent: &Arc<Agent>| Dynamic::from(AgentValue { agent: agent.clone(), in_roster: true });
        Ok(runtime.agents.in_effect().map(value).collect::<Array>())
    });
    for field in ["name", "description", "prompt", "tools", "model", "max_steps", "source"] {
        add.property(field, move |it: &mut AgentValue| Ok(from_json(&json!(it.agent)[field])));
    }
    add.function("start", |context: NativeCallContext, it: AgentValue, task: &str| {
        it.start(&context, task, Map::new())
    });
    add.function("start", |context: NativeCallContext, it: AgentValue, task: &str, options: Map| {
        it.start(&context, task, options)
    });
    add.function("run", |context: NativeCallContext, it: AgentValue, task: &str| {
        it.start(&context, task, Map::new())?.result()
    });
    add.function("run", |context: NativeCallContext, it: AgentValue, task: &str, options: Map| {
        it.start(&context, task, options)?.result()
    });
}

impl AgentValue {
    pub fn options(&self, invocation: &Invocation, fields: Map) -> Fallible<RunOptions> {
        let definition = (!self.in_roster).then(|| self.agent.clone());
        with_options(RunOptions { definition, ..invocation.run_options() }.agent(&self.agent.name), fields)
    }

    fn start(&self, context: &NativeCallContext, task: &str, fields: Map) -> Fallible<Job> {
        let invocation = Invocation::of(context)?;
        let options = invocation.for_job(self.options(&invocation, fields)?)?;
        let runtime = invocation.host()?.runtime();
        let controls = runtime.controls_of(&options).clone();
        let run = Conversation::run_once(Arc::new(move || runtime.clone()), &controls, task, options)?;
        Ok(Job::of_run(invocation, run, false))
    }
}

fn exit(context: &NativeCallContext, code: i64) -> Fallible<()> {
    if !(0..=255).contains(&code) {
        return Err(Error::config("an exit code is from 0 to 255").into());
    }
    let invocation = Invocation::of(context)?;
    if invocation.hook_context.is_some() {
        return Err("a hook cannot exit; throw, or return `deny(reason)` or `stop(reason)`".into());
    }
    *invocation.exit_code.lock() = Some(code);
    invocation.cancel.cancel();
    Err(EvalAltResult::ErrorTerminated(Dynamic::UNIT, Position::NONE).into())
}

/// Lays a script's map of options over `options`. A workspace is the one that is not JSON.
pub fn with_options(mut options: RunOptions, mut fields: Map) -> Fallible<RunOptions> {
    if let Some(given) = fields.remove("workspace").filter(|given| !given.is_unit()) {
        let workspace = given.flatten().try_cast::<Arc<dyn Workplace>>();
        options.workspace = Some(workspace.ok_or("bad option `workspace`: give what `workspace()` returns")?);
    }
    Ok(crate::options::with_fields(options, &to_arguments(fields)?)?)
}
