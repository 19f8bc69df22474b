//! `apropos` and `doc`.

use rhagent_core::script::natives::{Object, contracts};
use rhagent_core::script::{Fallible, Invocation, Registrar, from_json, to_json};
use rhai::{Dynamic, NativeCallContext};
use serde_json::json;

use crate::parts::Parts;
use crate::script::docs::Docs;

pub fn register(add: &mut Registrar) {
    add.function("apropos", |context: NativeCallContext, pattern: &str| {
        Ok(from_json(&docs(&*Invocation::of(&context)?)?.apropos(pattern)?.into()))
    });
    add.function("doc", |context: NativeCallContext, subject: Dynamic| {
        let object = subject.read_lock::<Object>().map(|object| json!(object.0));
        let subject = object.map_or_else(|| to_json(&subject), Ok)?;
        let name =
            subject.as_str().or(subject["name"].as_str()).ok_or("`doc` takes a name, or a row from `apropos`")?;
        let invocation = Invocation::of(&context)?;
        let docs = docs(&invocation)?;
        let entry = docs.find(name, subject["kind"].as_str())?;
        Ok(from_json(&invocation.library.ask("std/docs", "describe", &[entry.kind.into(), entry.json.clone()])?))
    });
}

fn docs(invocation: &Invocation) -> Fallible<Docs> {
    let tools = contracts(invocation, None)?;
    Ok(match invocation.host() {
        Ok(host) => Docs::of_everything(&tools, &Parts::of(&host.runtime()).catalog, &host.library()),
        Err(_) => Docs::of_tools(&tools),
    })
}
