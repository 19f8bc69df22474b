//! What a hook works with: requests, jobs, decisions and the settings. None of it waits.
//!
//! These are types of their own, so a mistyped property throws and a stray `true` is no decision.

use rhai::{Dynamic, NativeCallContext};
use serde_json::{Value, json};

use super::{Fallible, Registrar, from_json, to_json};
use crate::bash::parse_command;
use crate::config::{disk, expand_path};
use crate::script::Invocation;
use crate::types::{Decision, Dispatch, Error, ToolRequest};

const LARGEST_READ: u64 = 64 << 20;

pub fn as_json(value: &Dynamic) -> Option<Value> {
    value.read_lock::<Decision>().map(|decision| json!(decision.to_string()))
}

pub fn register(add: &mut Registrar) {
    add.value::<Decision>("Decision", Decision::to_string);
    add.function("allow", || Ok(Decision::Allow));
    add.function("confirm", || Ok(Decision::Confirm));
    add.function("confine", || Ok(Decision::Confine));
    add.function("deny", |reason: &str| Ok(Decision::Deny(reason.into())));
    add.function("==", |a: Decision, b: Decision| Ok(a == b));
    add.function("!=", |a: Decision, b: Decision| Ok(a != b));
    for comparison in ["==", "!="] {
        let no_text =
            || -> Fallible<bool> { Err("a decision is no text; compare it with one such as `allow()`".into()) };
        add.function(comparison, move |_: Decision, _: &str| no_text());
        add.function(comparison, move |_: &str, _: Decision| no_text());
    }

    add.value::<ToolRequest>("Request", |request| json!(request).to_string());
    macro_rules! readable {
        ($owner:ty: $($field:ident)*) => {$(
            add.property(stringify!($field), |it: &mut $owner| Ok(from_json(&json!(it.$field))));
        )*};
    }
    readable!(ToolRequest: tool args gate tag agent mode interactive read_only blocked path);
    add.value::<Dispatch>("Dispatch", |job| format!("{job:?}"));
    readable!(Dispatch: agent task model max_steps);
    macro_rules! writable {
        ($($field:ident)*) => {$(
            add.function(concat!("set$", stringify!($field)), |job: &mut Dispatch, value: Dynamic| {
                let bad = |error| Error::config(format!("bad `{}`: {error}", stringify!($field)));
                job.$field = serde_json::from_value(to_json(&value)?).map_err(bad)?;
                Ok(())
            });
        )*};
    }
    writable!(agent task model max_steps);

    add.function("parse_shell", |command: &str| Ok(from_json(&json!(parse_command(command)))));
    add.function("config", |context: NativeCallContext| {
        Ok(from_json(&json!(Invocation::of(&context)?.config().settings)))
    });
    add.function("permissions", |context: NativeCallContext| {
        Ok(from_json(&json!(Invocation::of(&context)?.config().settings.permissions)))
    });
    add.function("env", |name: &str| Ok(std::env::var(name).map_or(Dynamic::UNIT, Dynamic::from)));
    add.function("cwd", |context: NativeCallContext| {
        Ok(Invocation::of(&context)?.cwd().to_string_lossy().into_owned())
    });
    add.function("exists", |context: NativeCallContext, path: &str| {
        Ok(expand_path(path, &Invocation::of(&context)?.cwd()).exists())
    });
    add.function("read_text", |context: NativeCallContext, path: &str| -> Fallible<String> {
        let bytes = disk::read_bytes(&expand_path(path, &Invocation::of(&context)?.cwd()), LARGEST_READ);
        let bytes = bytes.map_err(|error| Error::failed(format!("cannot read {path}: {error}")))?;
        Ok(crate::types::text::decode(&bytes).into_owned())
    });
}
