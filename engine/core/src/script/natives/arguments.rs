//! The first argument of an extension's hook. All the hooks of one point share it, so each sees the changes before it.

use std::sync::Arc;

use parking_lot::Mutex;
use rhai::Dynamic;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::runtime::edited::{EditedMessage, message_for_hooks};
use crate::runtime::hooks::{Hook, HookAnswer, HookData};
use crate::script::package::Registrar;
use crate::script::value::{Fallible, from_json, to_json};
use crate::types::{Error, Result};

#[derive(Clone)]
pub struct HookArgument(Arc<Mutex<Inner>>);

/// A call, as a type of its own: Rhai writes a property back after `request.agent.trim()` if its type can set one.
#[derive(Clone)]
struct Request(HookArgument);

struct Inner {
    hook: Hook,
    data: HookData,
    /// Made when a hook first looks at them.
    messages: Option<Dynamic>,
    /// What the running hook has set.
    changed: Vec<&'static str>,
}

fn settable(hook: Hook) -> &'static [&'static str] {
    match hook {
        Hook::Start => &["task", "system", "model", "mode"],
        Hook::Step => &["messages", "model", "effort"],
        Hook::Call => &["args"],
        Hook::Dispatch => &["agent", "task", "model", "max_steps"],
        Hook::Stop => &["mode"],
        _ => &[],
    }
}

impl HookArgument {
    pub fn new(hook: Hook, data: HookData) -> Self {
        Self(Arc::new(Inner { hook, data, messages: None, changed: Vec::new() }.into()))
    }

    /// What to call a hook with.
    pub fn parameters(&self) -> Vec<Dynamic> {
        let Inner { hook, data, .. } = &*self.0.lock();
        let first = match hook {
            Hook::Event => from_json(&data.fields.clone().into()),
            Hook::Call | Hook::Confirm | Hook::Result => Dynamic::from(Request(self.clone())),
            _ => Dynamic::from(self.clone()),
        };
        [first].into_iter().chain(data.output.as_deref().map(Into::into)).collect()
    }

    /// Whether a hook's last value is just its argument.
    pub fn is_one(value: &Dynamic) -> bool {
        value.is::<Self>() || value.is::<Request>()
    }

    /// Takes one hook's answer. Gives the names of what it set.
    pub fn settle(&self, answer: Option<HookAnswer>, by: &Arc<str>) -> Result<Vec<&'static str>> {
        let Inner { data, messages, changed, .. } = &mut *self.0.lock();
        if let Some(messages) = messages.as_ref().filter(|_| changed.contains(&"messages")) {
            let read = to_json(messages).map_err(|error| error.to_string());
            let read = read.and_then(|it| Vec::<EditedMessage>::deserialize(it).map_err(|error| error.to_string()));
            let wrong =
                |why| Error::config(format!("bad `messages`: {why}")).help("each is a map with `role` and `text`");
            data.edited = Some(read.map_err(wrong)?);
        }
        if answer.is_some() || !changed.is_empty() {
            data.answered_by = by.clone();
        }
        match (answer, &mut data.output) {
            (Some(HookAnswer::Text(text)), Some(output)) => *output = text,
            (answer, _) => data.answers.extend(answer),
        }
        Ok(std::mem::take(changed))
    }

    pub fn into_subject(self) -> HookData {
        HookData { messages: None, ..std::mem::take(&mut self.0.lock().data) }
    }

    fn get(&self, name: &str) -> Fallible<Dynamic> {
        let Inner { data, messages, .. } = &mut *self.0.lock();
        match (data.fields.get(name), &data.messages) {
            (Some(value), _) => Ok(from_json(value)),
            (None, Some(stored)) if name == "messages" => {
                let all = || stored.iter().enumerate().map(|(at, it)| from_json(&message_for_hooks(at, it))).collect();
                Ok(messages.get_or_insert_with(|| Dynamic::from_array(all())).clone())
            }
            (None, stored) => {
                let known = data.fields.keys().map(String::as_str).chain(stored.is_some().then_some("messages"));
                Err(Error::unknown("property", name, known).into())
            }
        }
    }

    fn set(&self, name: &'static str, value: Dynamic) -> Fallible<()> {
        // Converted before the lock is taken, since the value may hold this argument itself.
        let json = (name != "messages").then(|| to_json(&value)).transpose()?;
        // Rhai writes a property back after any method call on it, such as `older.messages.len()`.
        let hook = self.0.lock().hook;
        if json.is_none() && hook != Hook::Step && to_json(&value)? == to_json(&self.get(name)?)? {
            return Ok(());
        }
        let Inner { hook, data, messages, changed } = &mut *self.0.lock();
        let is_settable = settable(*hook).contains(&name);
        match json {
            Some(json) if data.fields.get(name) == Some(&json) => return Ok(()),
            // Rhai also comes here after `request.args.command.trim()`, which is no attempt to change it.
            _ if !is_settable && name == "args" => return Ok(()),
            _ if !is_settable => return Err(format!("`{name}` cannot be set in this hook").into()),
            None => *messages = Some(value),
            Some(json) => {
                let (fits, wanted) = match name {
                    "args" => (json.is_object(), "a map"),
                    "max_steps" => (json.is_null() || Option::<u32>::deserialize(&json).is_ok(), "a whole number"),
                    "effort" | "model" => (json.is_string() || json.is_null(), "a string"),
                    _ => (json.is_string(), "a string"),
                };
                if !fits {
                    return Err(format!("`{name}` must be {wanted}").into());
                }
                data.fields.insert(name.into(), json);
            }
        }
        changed.extend((!changed.contains(&name)).then_some(name));
        Ok(())
    }

    fn json(&self) -> Value {
        // While its own messages are being read, it is locked.
        self.0.try_lock().map_or(Value::Null, |inner| json!(inner.data.fields))
    }
}

pub fn register(add: &mut Registrar) {
    add.function("stop", |reason: &str| Ok(HookAnswer::Stop(reason.into())));
    add.value::<HookAnswer>("Stop", |_| "stop()".into());

    add.value::<HookArgument>("HookArgument", |it| it.json().to_string());
    add.json_form("HookArgument", |it| it.read_lock::<HookArgument>().map(|it| it.json()));
    add.function("index$get$", |it: &mut HookArgument, name: &str| it.get(name));
    for name in ["task", "system", "model", "mode", "messages", "effort", "agent", "max_steps"] {
        add.function(&format!("set${name}"), move |it: &mut HookArgument, value: Dynamic| it.set(name, value));
    }
    add.value::<Request>("Request", |it| it.0.json().to_string());
    add.json_form("HookRequest", |it| it.read_lock::<Request>().map(|it| it.0.json()));
    add.function("index$get$", |it: &mut Request, name: &str| it.0.get(name));
    add.function("set$args", |it: &mut Request, value: Dynamic| it.0.set("args", value));
}
