//! A conversation as a value. Scripts know it as `Chat`.

use std::sync::Arc;

use rhai::{Dynamic, Map, NativeCallContext};
use serde_json::{Value, json};

use super::agents::{AgentValue, with_options};
use super::jobs::Job;
use rhagent_core::script::{Fallible, Invocation, Registrar, from_json, to_json};
use rhagent_core::text::plain;
use rhagent_core::{Conversation, RunOptions, Source, list_saved};

/// A conversation, with the options that each of its turns starts from.
#[derive(Clone)]
struct Chat {
    conversation: Conversation,
    options: RunOptions,
}

/// The conversation that a script's value holds, if it is a chat.
pub fn conversation_of(value: &Dynamic) -> Option<Conversation> {
    value.read_lock::<Chat>().map(|chat| chat.conversation.clone())
}

pub fn register(add: &mut Registrar) {
    add.value::<Chat>("Chat", |it| format!("chat({})", it.conversation.id().unwrap_or_default()));
    add.function("chat", |context: NativeCallContext, agent: AgentValue| Chat::open(&context, &agent, Map::new()));
    add.function("chat", |context: NativeCallContext, agent: AgentValue, options: Map| {
        Chat::open(&context, &agent, options)
    });
    add.function("send", |context: NativeCallContext, it: Chat, line: &str| it.turn(&context, Some(line), Map::new()));
    add.function("send", |context: NativeCallContext, it: Chat, line: &str, options: Map| {
        it.turn(&context, Some(line), options)
    });
    add.function("wake_up", |context: NativeCallContext, it: Chat, fields: Map| {
        let invocation = Invocation::of(&context)?;
        let run = it.conversation.wake_up(invocation.for_job(with_options(it.options, fields)?)?)?;
        Ok(run.map_or(Dynamic::UNIT, |run| Dynamic::from(Job::of_run(invocation, run, true))))
    });
    add.function("steer", |it: Chat, line: &str| Ok(it.conversation.steer(line)));
    add.function("answer", |it: Chat, request: &str, answer: Dynamic| {
        Ok(it.conversation.answer(request, to_json(&answer)?))
    });
    add.function("interrupt", |it: Chat| {
        it.conversation.interrupt();
        Ok(())
    });
    add.function("compact", |context: NativeCallContext, it: Chat| it.turn(&context, None, Map::new()));
    add.function("compact", |context: NativeCallContext, mut it: Chat, focus: &str| {
        it.options.focus = Some(focus.into());
        it.turn(&context, None, Map::new())
    });
    add.function("undo", |it: Chat| {
        let undone = it.conversation.undo()?;
        let files: Vec<_> = undone.files.iter().map(|file| file.to_string_lossy()).collect();
        Ok(from_json(&json!({ "prompt": undone.prompt, "files": files })))
    });
    let rewind = |it: Chat, turns: i64, what: &str| -> Fallible<Dynamic> {
        Ok(from_json(&it.conversation.rewind(turns.max(0) as usize, what.parse()?)?.to_json()))
    };
    add.function("rewind", rewind);
    add.function("rewind", move |it: Chat, turns: i64| rewind(it, turns, "both"));
    add.function("rewind", |it: Chat, turns: i64, what: &str, except: rhai::Array| {
        let except: Vec<_> = except.iter().map(|file| file.to_string().into()).collect();
        Ok(from_json(&it.conversation.rewind_except(turns.max(0) as usize, what.parse()?, &except)?.to_json()))
    });
    add.function("unsure", |it: Chat, turns: i64| {
        Ok(from_json(&it.conversation.unsure(turns.max(0) as usize).iter().map(|it| it.to_string_lossy()).collect()))
    });
    add.function("redo", |it: Chat| Ok(from_json(&it.conversation.redo()?.to_json())));
    add.function("diff", |it: Chat| Ok(it.conversation.diff(None)?));
    add.function("diff", |it: Chat, turns: i64| Ok(it.conversation.diff(Some(turns.max(0) as usize))?));
    add.function("fork", |it: Chat| Ok(Chat { conversation: it.conversation.fork()?, ..it }));
    add.property("id", |it: &mut Chat| Ok(from_json(&json!(it.conversation.id()))));
    add.property("agent", |it: &mut Chat| Ok(from_json(&json!(it.conversation.agent().or(it.options.agent.clone())))));
    add.property("messages", |it: &mut Chat| Ok(from_json(&json!(it.conversation.messages()?))));
    add.property("prompts", |it: &mut Chat| Ok(from_json(&json!(it.conversation.prompts()?))));
    add.property("usage", |it: &mut Chat| Ok(from_json(&json!(it.conversation.usage()))));
    add.property("cost", |it: &mut Chat| Ok(from_json(&json!(it.conversation.cost()))));
    add.property("context_tokens", |it: &mut Chat| Ok(it.conversation.context_tokens()? as i64));
    add.property("mode", |it: &mut Chat| Ok(it.conversation.mode()));
    add.function("set$mode", |it: &mut Chat, name: &str| Ok(it.conversation.set_mode(name)?));
    add.property("model", |it: &mut Chat| Ok(from_json(&json!(it.conversation.model()))));
    add.function("set$model", |it: &mut Chat, name: Dynamic| {
        it.conversation.set_model(name.into_string().ok().as_deref());
        Ok(())
    });
    add.function("conversations", |context: NativeCallContext, most: i64| {
        Ok(from_json(&list_saved(&Invocation::of(&context)?.library.config, most.max(0) as usize).into()))
    });
}

impl Chat {
    fn open(context: &NativeCallContext, agent: &AgentValue, mut fields: Map) -> Fallible<Self> {
        let invocation = Invocation::of(context)?;
        let [resume, save, mode, interactive] =
            ["resume", "save", "mode", "interactive"].map(|name| to_json(&fields.remove(name).unwrap_or_default()));
        let [resume, save, mode, interactive] = [resume?, save?, mode?, interactive?];
        let (host, mut options) = (invocation.host()?.clone(), agent.options(&invocation, fields)?);
        let below = host.runtime().controls_of(&options).clone();
        let source: Source = Arc::new(move || host.runtime());
        let conversation = match resume {
            Value::String(id) => Conversation::resume(source, &below, Some(&id))?,
            Value::Bool(true) => Conversation::resume(source, &below, None)?,
            _ => Conversation::new(source, &below, save == true),
        };
        conversation.set_model(options.model.take().as_deref());
        if !mode.is_null() {
            conversation.set_mode(&plain(&mode))?;
        }
        Ok(Self { conversation: if interactive == true { conversation.interactive() } else { conversation }, options })
    }

    /// Sends a line, or with none summarises.
    fn turn(&self, context: &NativeCallContext, line: Option<&str>, fields: Map) -> Fallible<Job> {
        let invocation = Invocation::of(context)?;
        let options = invocation.for_job(with_options(self.options.clone(), fields)?)?;
        let run = match line {
            Some(line) => self.conversation.send(line, options)?,
            None => self.conversation.compact(options)?,
        };
        Ok(Job::of_run(invocation, run, true))
    }
}
