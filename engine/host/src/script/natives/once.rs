//! `once`: a script's own effect, which a journal keeps from happening twice.

use rhagent_core::script::{Fallible, Invocation, Registrar, from_json, to_json};
use rhai::{Dynamic, EvalAltResult, FnPtr, NativeCallContext};
use serde_json::json;

pub fn register(add: &mut Registrar) {
    add.function("once", |context: NativeCallContext, key: &str, work: FnPtr| -> Fallible<Dynamic> {
        let call = || to_json(&work.call_within_context(&context, ())?);
        let Some(journal) = Invocation::of(&context)?.run_options().journal else { return Ok(from_json(&call()?)) };
        let entry = journal.clone().entry(json!(["once", key]))?;
        match entry.done.as_ref().map(|done| (done.failed, from_json(&done.value))) {
            Some((true, thrown)) => return Err(EvalAltResult::ErrorRuntime(thrown, context.call_position()).into()),
            Some((false, value)) => return Ok(value),
            None => journal.commit(&entry.key),
        }
        journal.check()?;
        let outer = journal.enter(entry.key.clone());
        let outcome = call();
        journal.enter(outer);
        match outcome.as_ref().map_err(|error| error.unwrap_inner()) {
            Ok(value) => entry.finish(value.clone(), Vec::new()),
            Err(EvalAltResult::ErrorRuntime(thrown, _)) if let Ok(thrown) = to_json(thrown) => {
                journal.saw_failure(&entry.key, thrown)
            }
            Err(error) => journal.saw_failure(&entry.key, error.to_string().into()),
        }
        Ok(from_json(&outcome?))
    });
}
