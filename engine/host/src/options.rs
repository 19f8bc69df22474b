//! Reads the options of a run from a map, as scripts, flags and Python give them.

use std::time::Duration;

use rhagent_core::{Arguments, Error, Result, RunOptions};
use serde_json::Value;

use crate::catalog::tool_set;

/// Lays `fields` over `options`. A null leaves an option as it is.
pub fn with_fields(mut options: RunOptions, fields: &Arguments) -> Result<RunOptions> {
    const NAMES: [&str; 10] = [
        "agent",
        "model",
        "effort",
        "tools",
        "max_steps",
        "max_tokens",
        "max_cost",
        "timeout_seconds",
        "schema",
        "images",
    ];
    fn read<T: serde::de::DeserializeOwned>(name: &str, value: &Value) -> Result<T> {
        T::deserialize(value).map_err(|error| Error::config(format!("bad option `{name}`: {error}")))
    }
    for (name, value) in fields.iter().filter(|(_, value)| !value.is_null()) {
        options = match name.as_str() {
            "agent" => RunOptions { definition: None, ..options }.agent(read::<String>(name, value)?),
            "model" => options.model(read::<String>(name, value)?),
            "effort" => options.effort(read::<String>(name, value)?),
            "tools" => options.tools(tool_set(value)?),
            "max_steps" => options.max_steps(read(name, value)?),
            "max_tokens" => options.max_tokens(read(name, value)?),
            "max_cost" => options.max_cost(read(name, value)?),
            "timeout_seconds" => {
                options.timeout(Duration::try_from_secs_f64(read(name, value)?).map_err(Error::config)?)
            }
            "schema" => options.schema(value.clone()),
            "images" => RunOptions { images: read(name, value)?, ..options },
            _ => return Err(Error::unknown("option", name, NAMES)),
        };
    }
    Ok(options)
}
