//! What the three protocols that speak in lists of parts have in common.

use serde_json::{Value, json};

use super::provider::Target;
use crate::types::{Reply, ToolCall};

/// A reply as parts: in their original form and order for its own provider, and from its text and calls for another.
pub fn replay(
    reply: &Reply,
    target: &Target,
    text: impl Fn(&str) -> Value,
    call: impl Fn(&ToolCall) -> Value,
) -> Vec<Value> {
    let mut calls = reply.calls.iter().map(call);
    let mut parts: Vec<Value> = match target.native(reply).as_array() {
        Some(native) => {
            native.iter().filter_map(|it| if it.is_null() { calls.next() } else { Some(it.clone()) }).collect()
        }
        None => Some(reply.text.as_str()).filter(|it| !it.trim().is_empty()).map(text).into_iter().collect(),
    };
    parts.extend(calls);
    parts
}

/// Joins neighbours of one role into one turn, with its parts under `key`, and leaves out turns with none.
pub fn alternate(entries: impl Iterator<Item = (&'static str, Vec<Value>)>, key: &str) -> Value {
    let mut turns: Vec<(&str, Vec<Value>)> = Vec::new();
    for (role, parts) in entries.filter(|(_, parts)| !parts.is_empty()) {
        match turns.last_mut() {
            Some((last, earlier)) if *last == role => earlier.extend(parts),
            _ => turns.push((role, parts)),
        }
    }
    let turn = |(role, parts): (&str, Vec<Value>)| {
        let mut turn = json!({ "role": role });
        turn[key] = parts.into();
        turn
    };
    turns.into_iter().map(turn).collect()
}
