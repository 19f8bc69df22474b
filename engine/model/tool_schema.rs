//! Mends the shapes of schema that providers refuse, since one bad tool would fail the whole request.

use serde_json::{Value, json};

use crate::types::Contract;

/// A tool's name, description and schema, with the schema under the key that the protocol uses.
pub fn declare(contract: &Contract, schema_key: &str) -> Value {
    json!({ "name": contract.model_name(), "description": contract.description, schema_key: mended(contract.schema()) })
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
