//! Declares tools to a provider.
//!
//! The shapes of schema that providers refuse are mended, since one bad tool would fail the whole request.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use crate::types::Contract;

/// One protocol's form of a list of tools.
pub type Encoder = fn(&[Arc<Contract>]) -> Value;

/// The list that was sent last. Each step of a run sends the same one, and encoding it is most of a step's work.
#[derive(Default)]
pub struct Declarations(Mutex<Option<Declared>>);

struct Declared {
    tools: Vec<Arc<Contract>>,
    json: Arc<RawValue>,
}

impl Declarations {
    /// The JSON of `tools`, or `None` if there are none.
    pub fn of(&self, tools: &[Arc<Contract>], encode: Encoder) -> Option<Arc<RawValue>> {
        if tools.is_empty() {
            return None;
        }
        let is_same = |last: &&Declared| last.tools.iter().map(Arc::as_ptr).eq(tools.iter().map(Arc::as_ptr));
        if let Some(last) = self.0.lock().as_ref().filter(is_same) {
            return Some(last.json.clone());
        }
        let json: Arc<RawValue> = to_raw_value(&encode(tools)).expect("a JSON value can be written").into();
        *self.0.lock() = Some(Declared { tools: tools.to_vec(), json: json.clone() });
        Some(json)
    }
}

/// A tool's name, description and schema, with the schema under the key that the protocol uses.
pub fn declare(contract: &Contract, schema_key: &str) -> Value {
    // `json!` would copy the schema.
    let (name, description) = (contract.model_name().into(), contract.description.as_str().into());
    Value::from_iter([("name", name), ("description", description), (schema_key, mended(contract.schema()))])
}

fn mended(schema: Value) -> Value {
    let mut root = if schema.is_object() { schema } else { json!({}) };
    if !root["properties"].is_object() {
        root["properties"] = json!({});
    }
    root["type"] = "object".into();
    // A choice at the root becomes one object with every branch's properties. The tool still checks what it gets.
    for keyword in ["anyOf", "oneOf", "allOf", "not", "enum", "$schema"] {
        let branches = root.as_object_mut().and_then(|root| root.shift_remove(keyword));
        for branch in branches.iter().filter_map(Value::as_array).flatten() {
            let target = branch["$ref"].as_str().and_then(|pointer| root.pointer(pointer.strip_prefix('#')?));
            for (name, property) in target.unwrap_or(branch)["properties"].as_object().cloned().into_iter().flatten() {
                if root["properties"].get(&name).is_none() {
                    root["properties"][name] = property;
                }
            }
        }
    }
    give_arrays_items(&mut root);
    root
}

fn give_arrays_items(schema: &mut Value) {
    match schema {
        Value::Object(fields) => {
            let kinds =
                fields.get("type").map(|kind| kind.as_array().map_or(std::slice::from_ref(kind), Vec::as_slice));
            if kinds.is_some_and(|kinds| kinds.iter().any(|kind| kind == "array")) {
                fields.entry("items").or_insert(json!({}));
            }
            fields.values_mut().for_each(give_arrays_items);
        }
        Value::Array(items) => items.iter_mut().for_each(give_arrays_items),
        _ => {}
    }
}
