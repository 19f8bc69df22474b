//! Lists and takes back what the user has answered "always" to.

use rhagent_core::script::{Fallible, Invocation, Registrar, from_json, to_json};
use rhagent_core::{Error, Grants, Lasting, Result};
use rhai::{Map, NativeCallContext};
use serde_json::{Value, json};

pub fn register(add: &mut Registrar) {
    add.function("grants", |context: NativeCallContext| {
        let mut rows = Vec::new();
        for lasting in [Lasting::Conversation, Lasting::Project] {
            let keys = with_grants(&context, |grants| grants.keys(lasting))?;
            rows.extend(keys.iter().map(|key| json!({ "key": key, "lasts": lasting })));
        }
        Ok(from_json(&rows.into()))
    });
    add.function("revoke", |context: NativeCallContext, grant: Map| {
        let grant: Value = to_json(&grant.into())?;
        let lasting =
            serde_json::from_value(grant["lasts"].clone()).map_err(|_| Error::config("give a row from `grants()`"))?;
        with_grants(&context, |grants| grants.update(lasting, |keys| keys.retain(|key| *key != grant["key"])))
    });
}

/// With no person there, the conversation has none.
fn with_grants<T>(context: &NativeCallContext, work: impl FnOnce(&Grants) -> Result<T>) -> Fallible<T> {
    let invocation = Invocation::of(context)?;
    let runtime = invocation.host()?.runtime();
    let person = runtime.controls_of(&invocation.run_options()).pending().unwrap_or_default();
    Ok(work(&Grants { runtime: &runtime, person })?)
}
