//! `state`, `project_state`, `conversation_state` and `run_state`: values that a script keeps, each for its own time.

use crate::script::analysis::STORE_NAMES;
use std::cell::RefCell;
use std::sync::Arc;

use rhai::{Array, Dynamic, FnPtr, NativeCallContext};
use serde_json::Value;

use crate::script::invocation::{Invocation, Privileges};
use crate::script::package::Registrar;
use crate::script::value::{Fallible, from_json, to_json};
use crate::types::Values;

#[derive(Clone)]
struct State {
    name: &'static str,
    values: Arc<dyn Values>,
    owner: Arc<str>,
    is_read_only: bool,
}

/// The store called `name`, for the code of the file `source`.
pub fn store_named(invocation: &Invocation, name: &str, source: Option<&str>) -> Fallible<Option<Dynamic>> {
    let Some(name) = STORE_NAMES.into_iter().find(|it| *it == name) else { return Ok(None) };
    let config = &invocation.library.config;
    let mut owner =
        source.and_then(|source| invocation.library.extension_at(source)).unwrap_or_else(|| invocation.owner());
    let values: Arc<dyn Values> = match name {
        "state" => (config.open_store)(&owner),
        "project_state" => {
            let (values, name) = config.project_store(&owner);
            owner = name.into();
            values
        }
        "conversation_state" => invocation.conversation_values().ok_or("there is no conversation here")?,
        _ => invocation.run_values().ok_or("`run_state` is for hooks and tools, during a run")?,
    };
    let is_read_only = matches!(invocation.privileges, Privileges::Policy);
    Ok(Some(Dynamic::from(State { name, values, owner, is_read_only })))
}

/// If a job's closure has captured a store, that store as the job has it.
pub fn store_for_job(value: &Dynamic, job: &Invocation) -> Option<Fallible<Dynamic>> {
    let mut state = value.read_lock::<State>()?.clone();
    match state.name {
        "run_state" => return Some(Err("a job outlives its run, so it cannot use `run_state`".into())),
        "conversation_state" => state.values = job.conversation_values()?,
        _ => {}
    }
    Some(Ok(Dynamic::from(state)))
}

thread_local! {
    /// The keys whose `update` closures are running. One that changed its own key would be called again without end.
    static UPDATING: RefCell<Vec<String>> = const { RefCell::new(Vec::new()) };
}

impl State {
    fn full_key(&self, key: &str) -> String {
        format!("{}\0{}\0{key}", self.name, self.owner)
    }

    fn get(&mut self, key: &str) -> Fallible<Dynamic> {
        Ok(self.values.get(&self.owner, key)?.as_ref().map(from_json).unwrap_or_default())
    }

    fn set(&self, key: &str, value: Option<Value>, only_if: &dyn Fn(Option<&Value>) -> bool) -> Fallible<bool> {
        if self.is_read_only {
            return Err("a decision has no effects, so a store can only be read here; set it in `on_call`".into());
        }
        if UPDATING.with_borrow(|keys| keys.contains(&self.full_key(key))) {
            return Err(
                format!("`{key}` is being updated, so its closure must return the new value, not set it").into()
            );
        }
        Ok(self.values.set(&self.owner, key, value, only_if)?)
    }
}

pub fn register(add: &mut Registrar) {
    add.value::<State>("State", |_| "state".into());
    add.function("get", State::get);
    add.function("index$get$", State::get);
    add.function("set", |state: &mut State, key: &str, value: Dynamic| {
        state.set(key, Some(to_json(&value)?), &|_| true).map(drop)
    });
    add.function("update", |context: NativeCallContext, state: State, key: &str, change: FnPtr| {
        loop {
            let old = state.values.get(&state.owner, key)?;
            UPDATING.with_borrow_mut(|keys| keys.push(state.full_key(key)));
            let new = change.call_within_context(&context, (old.as_ref().map(from_json).unwrap_or_default(),));
            UPDATING.with_borrow_mut(Vec::pop);
            if state.set(key, Some(to_json(&new?)?), &|now| now == old.as_ref())? {
                return Ok(());
            }
        }
    });
    add.function("remove", |state: &mut State, key: &str| state.set(key, None, &|_| true).map(drop));
    add.function("keys", |state: &mut State| {
        Ok(state.values.all(&state.owner)?.keys().map(Into::into).collect::<Array>())
    });
}
