//! What a hook works with: requests and decisions. None of it waits.
//!
//! These are types of their own, so a mistyped property throws and a stray `true` is no decision.

use std::sync::atomic::Ordering::Relaxed;

use rhai::{Dynamic, NativeCallContext};
use serde_json::json;

use crate::script::invocation::Invocation;
use crate::script::package::Registrar;
use crate::script::value::{Fallible, from_json, to_json};
use crate::types::text::plain;
use crate::types::{Confinement, Decision, ToolRequest};

pub fn register(add: &mut Registrar) {
    add.value::<Decision>("Decision", Decision::to_string);
    add.json_form("Decision", |it| it.read_lock::<Decision>().map(|decision| json!(decision.to_string())));
    add.function("allow", || Ok(Decision::Allow));
    add.function("confirm", || Ok(Decision::Confirm));
    add.function("confine", || Ok(Decision::Confine(Confinement::ReadOnly)));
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
    readable!(ToolRequest: tool args gate tag agent mode interactive read_only blocked path aliases effects subagent root cwd usage cost);
    add.json_form("Request", |it| it.read_lock::<ToolRequest>().map(|request| json!(*request)));
    add.function("set$args", |request: &mut ToolRequest, args: Dynamic| {
        // Rhai also comes here after a method that may change its text, and `trim` is common in a policy.
        let trimmed = |args: &serde_json::Value| -> Vec<_> {
            args.as_object()
                .into_iter()
                .flatten()
                .map(|(name, it)| (name.clone(), plain(it).trim().to_owned()))
                .collect()
        };
        let (new, old) = (trimmed(&to_json(&args)?), trimmed(&json!(request.args)));
        request.was_assigned.fetch_or(new.len() != old.len() || new.iter().any(|it| !old.contains(it)), Relaxed);
        Ok(())
    });

    add.function("env", |name: &str| Ok(std::env::var(name).map_or(Dynamic::UNIT, Dynamic::from)));
    add.function("cwd", |context: NativeCallContext| {
        Ok(Invocation::of(&context)?.cwd().to_string_lossy().into_owned())
    });
    add.function("now", || Ok(jiff::ZonedDateTime::now().strftime("%Y-%m-%dT%H:%M:%S%:z").to_string()));
}
