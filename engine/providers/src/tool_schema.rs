//! Declares tools to a provider.
//!
//! The shapes of schema that providers refuse are mended, since one bad tool would fail the whole request.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use rhagent_config::providers::Quirk;
use rhagent_core::json::one_or_many;
use rhagent_core::{Arguments, Contract, ToolCall};
use serde_json::{Value, json};

use crate::protocol::{Declaration, Protocol};

const TYPES: [&str; 7] = ["object", "array", "string", "number", "integer", "boolean", "null"];
const LONGEST_KEY: usize = 64;

/// The list that was sent last. Each step of a run sends the same one, and so does each row of a batch.
#[derive(Default)]
pub struct Declarations(Mutex<Option<Arc<Declared>>>);

/// A list of tools in one protocol's form.
pub struct Declared {
    tools: Vec<Arc<Contract>>,
    /// It is empty if there are none.
    pub json: String,
    /// By tool, each parameter whose name a provider would refuse, with the name that it goes by.
    aliases: HashMap<String, Vec<(String, String)>>,
}

impl Declarations {
    pub fn of(&self, tools: &[Arc<Contract>], protocol: &dyn Protocol, quirks: &[Quirk]) -> Arc<Declared> {
        let is_same = |last: &&Arc<Declared>| last.tools.iter().map(Arc::as_ptr).eq(tools.iter().map(Arc::as_ptr));
        if let Some(last) = self.0.lock().as_ref().filter(is_same) {
            return last.clone();
        }
        let mut aliases = HashMap::new();
        let declare = |contract: &Arc<Contract>| {
            let (name, mut schema) = (contract.model_name(), mended(contract.schema()));
            let renamed = rename_parameters(&mut schema);
            aliases.extend((!renamed.is_empty()).then(|| (name.clone(), renamed)));
            Declaration { name, description: contract.description.clone(), schema }
        };
        let json = if tools.is_empty() {
            String::new()
        } else {
            protocol.tools(tools.iter().map(declare).collect(), quirks).to_string()
        };
        let declared = Arc::new(Declared { tools: tools.to_vec(), json, aliases });
        if !tools.is_empty() {
            *self.0.lock() = Some(declared.clone());
        }
        declared
    }
}

impl Declared {
    /// Gives a call's arguments the names that the model knows.
    pub fn use_aliases(&self, call: &mut ToolCall) {
        for (real, alias) in self.aliases.get(&call.name).into_iter().flatten() {
            rename(&mut call.args, real, alias);
        }
    }

    /// Gives them the names that the tool knows.
    pub fn use_real_names(&self, call: &mut ToolCall) {
        for (real, alias) in self.aliases.get(&call.name).into_iter().flatten() {
            rename(&mut call.args, alias, real);
        }
    }
}

fn rename(fields: &mut Arguments, from: &str, to: &str) {
    let renamed =
        std::mem::take(fields).into_iter().map(|(key, value)| (if key == from { to.into() } else { key }, value));
    *fields = renamed.collect();
}

/// Anthropic takes only letters, digits and `_.-` in a parameter's name. Returns each real name with its alias.
fn rename_parameters(schema: &mut Value) -> Vec<(String, String)> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_.-".contains(c);
    let is_refused = |key: &&String| key.is_empty() || key.len() > LONGEST_KEY || !key.chars().all(is_plain);
    let Some(properties) = schema["properties"].as_object_mut() else { return Vec::new() };
    let mut renamed = Vec::new();
    for real in properties.keys().filter(is_refused).cloned().collect::<Vec<_>>() {
        let stem: String = real.chars().map(|c| if is_plain(c) { c } else { '_' }).take(LONGEST_KEY - 6).collect();
        let stem = Some(stem.trim_matches('_')).filter(|stem| !stem.is_empty()).unwrap_or("parameter");
        let numbered = (2..).map(|number| format!("{stem}_{number}"));
        let alias = [stem.to_owned()].into_iter().chain(numbered).find(|it| !properties.contains_key(it));
        let alias = alias.unwrap_or_default();
        if let Some(property) = properties[&real].as_object_mut() {
            property.entry("title").or_insert(real.as_str().into());
        }
        rename(properties, &real, &alias);
        renamed.push((real, alias));
    }
    for name in schema.get_mut("required").and_then(Value::as_array_mut).into_iter().flatten() {
        if let Some((_, alias)) = renamed.iter().find(|(real, _)| name == real) {
            *name = alias.as_str().into();
        }
    }
    renamed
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
    modernise(&mut root);
    root
}

/// Rewrites what older drafts allowed, and common slips, as JSON Schema 2020-12.
fn modernise(schema: &mut Value) {
    let Some(fields) = schema.as_object_mut() else { return };
    let kinds = fields.get("type").map_or(&[][..], |kind| one_or_many(kind));
    let is_array = kinds.iter().any(|kind| kind == "array");
    let has_real_type = kinds.iter().all(|kind| TYPES.iter().any(|real| kind == real));
    fields.retain(|keyword, value| match keyword.as_str() {
        "type" => has_real_type,
        "required" | "enum" => value.is_array(),
        "exclusiveMinimum" | "exclusiveMaximum" => value.is_number(),
        "default" | "const" => true,
        _ => !value.is_null(),
    });
    if let Some(tuple) = fields.get_mut("items").filter(|items| items.is_array()).map(Value::take) {
        fields.shift_remove("additionalItems");
        fields.insert("prefixItems".into(), tuple);
    }
    if (is_array || fields.contains_key("items")) && !fields.get("items").is_some_and(Value::is_object) {
        fields.insert("items".into(), json!({}));
    }
    for (keyword, value) in fields {
        match (keyword.as_str(), value) {
            ("properties" | "patternProperties" | "$defs" | "definitions", Value::Object(named)) => {
                named.values_mut().for_each(modernise);
            }
            ("anyOf" | "oneOf" | "allOf" | "prefixItems", Value::Array(listed)) => {
                listed.iter_mut().for_each(modernise)
            }
            ("items" | "additionalProperties" | "contains" | "not" | "if" | "then" | "else", inner) => modernise(inner),
            _ => {}
        }
    }
}
