//! Converts between a script's values and JSON.

use parking_lot::RwLock;
use rhai::{Dynamic, EvalAltResult};
use serde_json::Value;

use crate::types::Arguments;

/// What a native function returns.
pub type Fallible<T> = Result<T, Box<EvalAltResult>>;

/// Gives the JSON form of one of our types, and `None` for any other value.
pub type JsonForm = fn(&Dynamic) -> Option<Value>;

/// By the name of the type. Each package adds those of its own types.
pub static JSON_FORMS: RwLock<Vec<(&str, JsonForm)>> = RwLock::new(Vec::new());

pub fn from_json(value: &Value) -> Dynamic {
    match value {
        Value::Null => Dynamic::UNIT,
        Value::Bool(truth) => (*truth).into(),
        // As a float it would lose digits.
        Value::Number(number) if number.is_u64() && !number.is_i64() => number.to_string().into(),
        Value::Number(number) => {
            number.as_i64().map_or_else(|| number.as_f64().unwrap_or_default().into(), Dynamic::from)
        }
        Value::String(text) => text.into(),
        Value::Array(items) => Dynamic::from_array(items.iter().map(from_json).collect()),
        Value::Object(fields) => {
            Dynamic::from_map(fields.iter().map(|(name, value)| (name.into(), from_json(value))).collect())
        }
    }
}

/// A script's value as JSON. One that has no such form, such as a job or a closure, is an error.
pub fn to_json(value: &Dynamic) -> Fallible<Value> {
    to_json_within(value, 64)
}

fn to_json_within(value: &Dynamic, depth: usize) -> Fallible<Value> {
    let depth = depth.checked_sub(1).ok_or("the value is nested more than 64 deep")?;
    if let Ok(items) = value.as_array_ref() {
        items.iter().map(|item| to_json_within(item, depth)).collect()
    } else if let Ok(fields) = value.as_map_ref() {
        fields.iter().map(|(name, field)| Ok((name.as_str(), to_json_within(field, depth)?))).collect()
    } else if let Some(shown) =
        value.is_variant().then(|| JSON_FORMS.read().clone().iter().find_map(|(_, form)| form(value))).flatten()
    {
        Ok(shown)
    } else if value.is_variant() || value.is_fnptr() || value.is_timestamp() {
        Err(format!("a {} cannot be turned into JSON", value.type_name().rsplit("::").next().unwrap_or_default())
            .into())
    } else {
        serde_json::to_value(value).map_err(|error| error.to_string().into())
    }
}

pub fn to_arguments(map: rhai::Map) -> Fallible<Arguments> {
    map.iter().map(|(name, value)| Ok((name.to_string(), to_json(value)?))).collect()
}

/// A number of seconds, whole or not.
pub fn seconds(value: &Dynamic) -> Fallible<std::time::Duration> {
    let seconds = to_json(value)?.as_f64().and_then(|seconds| std::time::Duration::try_from_secs_f64(seconds).ok());
    seconds.ok_or_else(|| format!("expected a number of seconds, got {value}").into())
}
