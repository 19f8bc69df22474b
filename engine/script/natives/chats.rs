//! A conversation as a value. Scripts know it as `Chat`.

use std::sync::Arc;

use rhai::{Dynamic, Map, NativeCallContext};
use serde_json::{Value, json};

use super::agents::AgentValue;
use super::jobs::Job;
use super::workspaces::with_options;
use crate::agent::{Conversation, RunOptions, Source, list_saved};
use crate::script::invocation::Invocation;
use crate::script::package::Registrar;
use crate::script::value::{Fallible, from_json, to_json};
use crate::types::text::plain;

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
    add.describe("Agent.chat(options)", "Begin a conversation. It has the properties `id`, `agent`, `messages`, `prompts`, `usage`, `cost` and `context_tokens`.
         Its `mode` and `model` can be read and set.
         @param options: map? As for `Agent.run`, and `save: true` to keep it on disk, or `resume` with an id or `true` for the latest.
         `mode` gives it its own, and with `interactive: true` its approvals and questions come as events for `Chat.answer`.
         @returns Chat");
    add.function("chat", |context: NativeCallContext, agent: AgentValue| Chat::open(&context, &agent, Map::new()));
    add.function("chat", |context: NativeCallContext, agent: AgentValue, options: Map| {
        Chat::open(&context, &agent, options)
    });
    add.describe("Chat.send(line, options)", "Start the next turn. Loop over the job for its events, or wait for it. Leaving the loop early cancels the turn.
         @param line: string What the user says.
         @param options: map? As for `Agent.run`, and `agent` to let another take this turn.
         @returns Job");
    add.function("send", |context: NativeCallContext, it: Chat, line: &str| it.turn(&context, Some(line), Map::new()));
    add.function("send", |context: NativeCallContext, it: Chat, line: &str, options: Map| {
        it.turn(&context, Some(line), options)
    });
    add.describe(
        "Chat.steer(line)",
        "Add a message to the running turn's next request. If the turn ends early, it is in the result's `unsent`.
         @param line: string
         @returns bool False if no turn can take it, so that it must be sent instead.",
    );
    add.function("steer", |it: Chat, line: &str| Ok(it.conversation.steer(line)));
    add.describe("Chat.answer(request, answer)", "Answer an `approval_request` or `question` event of an interactive chat.
         @param request: string The event's `request`.
         @param answer: any `true` approves and a string declines. A map of values answers a question, and `()` dismisses it.
         @returns bool False if the request no longer waits.");
    add.function("answer", |it: Chat, request: &str, answer: Dynamic| {
        Ok(it.conversation.answer(request, to_json(&answer)?))
    });
    add.describe("Chat.interrupt()", "Stop the running turn and any that wait.");
    add.function("interrupt", |it: Chat| {
        it.conversation.interrupt();
        Ok(())
    });
    add.describe(
        "Chat.compact()",
        "Summarise the older turns now.
         @returns Job",
    );
    add.function("compact", |context: NativeCallContext, it: Chat| it.turn(&context, None, Map::new()));
    add.describe("Chat.undo()", "Take back the last turn and the file tools' edits in it. It throws, and changes nothing, if a file has changed since.
         @returns map The turn's `prompt`, and the `files` restored.");
    add.function("undo", |it: Chat| {
        let undone = it.conversation.undo()?;
        let files: Vec<_> = undone.files.iter().map(|file| file.to_string_lossy()).collect();
        Ok(from_json(&json!({ "prompt": undone.prompt, "files": files })))
    });
    add.describe("Chat.rewind(turns, what)", "Take back the last turns, whether tools or commands changed the files. What others saved since stays.
         @param turns: int How many.
         @param what: string? `files`, `conversation`, or by default `both`.
         @returns map The earliest turn's `prompt`, the `files` restored, the `clashes` left alone, and the files `left_out`.");
    let rewind = |it: Chat, turns: i64, what: &str| -> Fallible<Dynamic> {
        Ok(from_json(&it.conversation.rewind(turns.max(0) as usize, what.parse()?)?.to_json()))
    };
    add.function("rewind", rewind);
    add.function("rewind", move |it: Chat, turns: i64| rewind(it, turns, "both"));
    add.describe(
        "Chat.redo()",
        "Take back the last rewind, if no turn has been sent since.
         @returns map As for `Chat.rewind`.",
    );
    add.function("redo", |it: Chat| Ok(from_json(&it.conversation.redo()?.to_json())));
    add.describe(
        "Chat.diff(turns)",
        "What the last turns changed, as a unified diff.
         @param turns: int? How many. By default, all.
         @returns string",
    );
    add.function("diff", |it: Chat| Ok(it.conversation.diff(None)?));
    add.function("diff", |it: Chat, turns: i64| Ok(it.conversation.diff(Some(turns.max(0) as usize))?));
    add.describe(
        "Chat.fork()",
        "A copy of the conversation that goes its own way.
         @returns Chat",
    );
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
    add.describe(
        "conversations(most)",
        "The project's saved conversations, newest first.
         @param most: int How many.
         @returns [map] Each with `id`, `title` and `age_seconds`.",
    );
    add.function("conversations", |context: NativeCallContext, most: i64| {
        Ok(from_json(&list_saved(&Invocation::of(&context)?.config().paths, most.max(0) as usize).into()))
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
