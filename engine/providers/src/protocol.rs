//! What a protocol must say for itself, and what the encoders of all four share.

use rhagent_config::providers::{Quirk, Reasoning};
use rhagent_core::{Message, Reply, ToolCall};
use serde_json::Value;

use crate::effort::Effort;
use crate::incoming::{Decoder, items_of};

/// The form of one API's requests. The messages that it is given have been through `sendable`.
pub trait Protocol: Sync {
    /// The path below the base URL.
    fn route(&self, id: &str) -> String;
    /// The field that holds the history.
    fn history_key(&self) -> &'static str;
    fn system(&self, prompt: &str) -> System;
    fn tools(&self, tools: Vec<Declaration>, quirks: &[Quirk]) -> Value;
    /// Whether a tool's result can hold images.
    fn has_images_in_results(&self) -> bool;

    /// Whether a PDF can be sent where an image can.
    fn takes_documents(&self) -> bool {
        true
    }
    fn message(&self, message: &Message, quirks: &[Quirk]) -> Entry;
    /// The request's other fields.
    fn options(&self, options: &Options) -> Value;
    fn decoder(&self) -> Box<dyn Decoder>;
}

/// Where the system prompt goes.
pub enum System {
    Field(&'static str, Value),
    FirstMessage(Value),
}

/// A tool as a model is told of it.
pub struct Declaration {
    pub name: String,
    pub description: String,
    pub schema: Value,
}

impl Declaration {
    /// With the schema under the key that the protocol uses.
    pub fn into_json(self, schema_key: &str) -> Value {
        // `json!` would copy the schema.
        Value::from_iter([
            ("name", self.name.into()),
            ("description", self.description.into()),
            (schema_key, self.schema),
        ])
    }
}

/// One message, encoded.
pub enum Entry {
    /// Items of the history itself.
    Items(Vec<Value>),
    /// Parts of a turn, which neighbours of the same kind share.
    Parts(Turn, Vec<Value>),
}

/// A kind of turn: `{"role": ROLE, KEY: [parts]}`.
#[derive(Clone, Copy, PartialEq)]
pub struct Turn {
    pub role: &'static str,
    pub key: &'static str,
    /// It holds nothing but tools' results.
    pub results_only: bool,
}

/// What goes into a request besides the prompt, the tools and the history.
pub struct Options<'a> {
    pub id: &'a str,
    pub quirks: &'a [Quirk],
    pub reasoning: Option<Reasoning>,
    pub effort: Effort<'a>,
    pub max_output_tokens: Option<u64>,
    pub cache_key: Option<&'a str>,
    /// Tools are declared, but none may be called.
    pub forbids_calls: bool,
}

/// A reply as parts: in their original form and order if it has kept those, and else from its text and calls.
pub fn replay(reply: &Reply, text: impl Fn(&str) -> Value, call: impl Fn(&ToolCall) -> Value) -> Vec<Value> {
    let mut calls = reply.calls.iter().map(call);
    // A hook or the masking of keys may have changed the text since, and then the change must go out.
    let letters = |text: &str| text.split_whitespace().collect::<String>();
    let is_current =
        |native: &&Vec<Value>| letters(&native.iter().map(words_in).collect::<String>()) == letters(&reply.text);
    let mut parts: Vec<Value> = match reply.native.as_array().filter(is_current) {
        Some(native) => {
            native.iter().filter_map(|it| if it.is_null() { calls.next() } else { Some(it.clone()) }).collect()
        }
        None => Some(reply.text.as_str()).filter(|it| !it.trim().is_empty()).map(text).into_iter().collect(),
    };
    parts.extend(calls);
    // Providers refuse reasoning that leads to nothing, as in a reply that was cut.
    while parts.last().is_some_and(is_reasoning) {
        parts.pop();
    }
    parts
}

fn is_reasoning(part: &Value) -> bool {
    matches!(part["type"].as_str(), Some("reasoning" | "thinking" | "redacted_thinking"))
}

/// What a part says aloud.
fn words_in(part: &Value) -> String {
    let inner = items_of(&part["content"]).iter().map(|it| &it["text"]);
    let texts = [&part["text"], &part["content"]].into_iter().chain(inner).filter_map(Value::as_str);
    if is_reasoning(part) { String::new() } else { texts.collect() }
}
