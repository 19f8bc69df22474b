//! Agents, chats and skills as values, for the scripts that drive the engine.

use std::path::Path;
use std::sync::Arc;

use rhai::{Array, Dynamic, EvalAltResult, Map, NativeCallContext, Position};
use serde_json::{Value, json};

use super::{Fallible, Job, Registrar, from_json, to_arguments};
use crate::agent::{self, Chat, RunOptions};
use crate::catalog::{Skill, agent_from_fields};
use crate::script::Invocation;
use crate::types::{Agent, Arguments, Error, Origin};

#[derive(Clone)]
struct AgentValue {
    agent: Arc<Agent>,
    /// It is looked up again for each run, so that a reload reaches it.
    in_roster: bool,
}

/// A conversation, with the options that each of its turns starts from.
#[derive(Clone)]
pub struct ChatValue {
    pub chat: Chat,
    pub options: RunOptions,
}

pub fn as_json(value: &Dynamic) -> Option<Value> {
    value
        .read_lock::<AgentValue>()
        .map(|it| json!(it.agent))
        .or_else(|| value.read_lock::<Arc<Skill>>().map(|it| json!(*it)))
}

pub fn register(add: &mut Registrar) {
    register_agents(add);
    register_chats(add);
    register_skills(add);
    add.function("reload", |context: NativeCallContext| Ok(Invocation::of(&context)?.host()?.reload()?));
    add.function("args", |context: NativeCallContext| Ok(from_json(&json!(Invocation::of(&context)?.args))));
    add.function("exit", |context: NativeCallContext| exit(&context, 0));
    add.function("exit", |context: NativeCallContext, code: i64| exit(&context, code));
}

fn register_agents(add: &mut Registrar) {
    add.value::<AgentValue>("Agent", |it| format!("agent({})", it.agent.name));
    add.function("agent", |context: NativeCallContext, name: &str| {
        Ok(AgentValue { agent: Invocation::of(&context)?.host()?.runtime().find_agent(name)?, in_roster: true })
    });
    add.function("agent", |fields: Map| {
        Ok(AgentValue {
            agent: Arc::new(agent_from_fields("agent", &to_arguments(fields)?, Origin::Program)?),
            in_roster: false,
        })
    });
    add.function("agents", |context: NativeCallContext| {
        let runtime = Invocation::of(&context)?.host()?.runtime();
        let value = |agent: &Arc<Agent>| Dynamic::from(AgentValue { agent: agent.clone(), in_roster: true });
        Ok(runtime.catalog.agents.in_effect().map(value).collect::<Array>())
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
    add.function("chat", |context: NativeCallContext, it: AgentValue| it.chat(&context, Map::new()));
    add.function("chat", |context: NativeCallContext, it: AgentValue, options: Map| it.chat(&context, options));
}

impl AgentValue {
    fn options(&self, invocation: &Invocation, fields: &Arguments) -> Fallible<RunOptions> {
        let definition = (!self.in_roster).then(|| self.agent.clone());
        Ok(RunOptions { definition, ..invocation.options.clone() }.agent(&self.agent.name).with_fields(fields)?)
    }

    fn start(&self, context: &NativeCallContext, task: &str, fields: Map) -> Fallible<Job> {
        let invocation = Invocation::of(context)?;
        let options =
            RunOptions { parent: Some(invocation.work()), ..self.options(&invocation, &to_arguments(fields)?)? };
        let run = agent::start(&invocation.host()?.runtime(), task.into(), options)?;
        Ok(Job::of_run(invocation, run, false))
    }

    /// The options `save` and `resume` choose where the conversation lives.
    fn chat(&self, context: &NativeCallContext, fields: Map) -> Fallible<ChatValue> {
        let (invocation, mut fields) = (Invocation::of(context)?, to_arguments(fields)?);
        let config = invocation.config();
        let chat = match (fields.remove("resume").unwrap_or_default(), fields.remove("save").unwrap_or_default()) {
            (Value::String(id), _) => Chat::resume(&config, Some(&id))?,
            (Value::Bool(true), _) => Chat::resume(&config, None)?,
            (_, Value::Bool(true)) => Chat::saved(&config),
            _ => Chat::default(),
        };
        Ok(ChatValue { chat, options: self.options(&invocation, &fields)? })
    }
}

fn register_chats(add: &mut Registrar) {
    add.value::<ChatValue>("Chat", |it| format!("chat({})", it.chat.id().unwrap_or_default()));
    add.function("send", |context: NativeCallContext, it: ChatValue, line: &str| {
        it.turn(&context, Some(line), Map::new())
    });
    add.function("send", |context: NativeCallContext, it: ChatValue, line: &str, options: Map| {
        it.turn(&context, Some(line), options)
    });
    add.function("compact", |context: NativeCallContext, it: ChatValue| it.turn(&context, None, Map::new()));
    add.function("undo", |context: NativeCallContext, it: ChatValue| {
        let (prompt, files) = it.chat.undo(&Invocation::of(&context)?.config())?;
        Ok(from_json(
            &json!({ "prompt": prompt, "files": files.iter().map(|file| file.to_string_lossy()).collect::<Vec<_>>() }),
        ))
    });
    add.function("fork", |context: NativeCallContext, it: ChatValue| {
        Ok(ChatValue { chat: it.chat.fork(&Invocation::of(&context)?.config())?, ..it })
    });
    add.property("id", |it: &mut ChatValue| Ok(from_json(&json!(it.chat.id()))));
    add.property("agent", |it: &mut ChatValue| Ok(from_json(&json!(it.chat.agent().or(it.options.agent.clone())))));
    add.property("messages", |it: &mut ChatValue| Ok(from_json(&json!(it.chat.messages()?))));
    add.property("usage", |it: &mut ChatValue| Ok(from_json(&json!(it.chat.size()?.0))));
    add.property("context_tokens", |it: &mut ChatValue| Ok(it.chat.size()?.1 as i64));
    add.function("conversations", |context: NativeCallContext, most: i64| {
        Ok(from_json(&agent::list_saved(&Invocation::of(&context)?.config().paths, most.max(0) as usize).into()))
    });
}

impl ChatValue {
    /// Sends a line, or with none summarises.
    fn turn(&self, context: &NativeCallContext, line: Option<&str>, fields: Map) -> Fallible<Job> {
        let invocation = Invocation::of(context)?;
        let options = RunOptions { parent: Some(invocation.work()), ..self.options.clone() }
            .with_fields(&to_arguments(fields)?)?;
        let runtime = invocation.host()?.runtime();
        let run = match line {
            Some(line) => self.chat.send(&runtime, line.into(), options)?,
            None => self.chat.compact(&runtime, options)?,
        };
        Ok(Job::of_run(invocation, run, true))
    }
}

fn register_skills(add: &mut Registrar) {
    add.value::<Arc<Skill>>("Skill", |skill| format!("skill({})", skill.name));
    add.function("skill", |context: NativeCallContext, name: &str| {
        Ok(Invocation::of(&context)?.host()?.runtime().catalog.skills.get("skill", name)?.clone())
    });
    add.function("skills", |context: NativeCallContext| {
        Ok(Invocation::of(&context)?
            .host()?
            .runtime()
            .catalog
            .skills
            .in_effect()
            .cloned()
            .map(Dynamic::from)
            .collect::<Array>())
    });
    add.property("name", |skill: &mut Arc<Skill>| Ok(skill.name.clone()));
    add.property("description", |skill: &mut Arc<Skill>| Ok(skill.description.clone()));
    add.property("args", |skill: &mut Arc<Skill>| Ok(from_json(&json!(skill.args))));
    add.function("read", |skill: &mut Arc<Skill>| Ok(skill.render(&Arguments::new(), "")));
    add.function("read", |skill: &mut Arc<Skill>, args: Map| Ok(skill.render(&to_arguments(args)?, "")));
    add.function(
        "read",
        |skill: &mut Arc<Skill>, args: Map, words: &str| Ok(skill.render(&to_arguments(args)?, words)),
    );
    add.property("folder", |skill: &mut Arc<Skill>| Ok(from_json(&json!(skill.folder().and_then(Path::to_str)))));
    add.function("resource", |skill: &mut Arc<Skill>, name: &str| Ok(skill.resource(name)?));
}

fn exit(context: &NativeCallContext, code: i64) -> Fallible<()> {
    if !(0..=255).contains(&code) {
        return Err(Error::config("an exit code is from 0 to 255").into());
    }
    let invocation = Invocation::of(context)?;
    *invocation.exit_code.lock() = Some(code);
    invocation.cancel.cancel();
    Err(EvalAltResult::ErrorTerminated(Dynamic::UNIT, Position::NONE).into())
}
