//! Checks a final answer against a JSON Schema. It needs nothing of the provider, so it works on all of them.

use std::sync::OnceLock;

use rhagent_core::text::shorten;
use rhagent_core::{Error, Result};
use serde_json::Value;

pub struct Schema {
    pub json: Value,
    validator: OnceLock<Result<jsonschema::Validator>>,
}

impl Schema {
    pub fn new(json: Value) -> Self {
        Self { json, validator: OnceLock::new() }
    }

    pub fn validator(&self) -> Result<&jsonschema::Validator> {
        let invalid = |error| Error::config(format!("this is not a usable JSON Schema: {error}"));
        self.validator
            .get_or_init(|| jsonschema::validator_for(&self.json).map_err(invalid))
            .as_ref()
            .map_err(Clone::clone)
    }

    /// The valid value in `answer`, or what is wrong with it.
    pub fn read(&self, answer: &str) -> Result<Value, Vec<String>> {
        const MAX_ERRORS: usize = 10;
        let validator = self.validator().map_err(|error| vec![error.to_string()])?;
        let value = json_in(answer).map_err(|error| vec![format!("it is not JSON: {error}")])?;
        let describe = |error: jsonschema::ValidationError| {
            format!("at ${}: {}", error.instance_path(), shorten(&error.to_string(), 300))
        };
        let errors: Vec<String> = validator.iter_errors(&value).take(MAX_ERRORS).map(describe).collect();
        if errors.is_empty() { Ok(value) } else { Err(errors) }
    }
}

/// Models like to wrap JSON in a code fence or a sentence.
fn json_in(answer: &str) -> serde_json::Result<Value> {
    let fenced =
        answer.split_once("```").and_then(|(_, rest)| rest.split_once('\n')?.1.rsplit_once("```")).map(|it| it.0);
    let bracketed =
        answer.find(['{', '[']).zip(answer.rfind(['}', ']'])).and_then(|(start, end)| answer.get(start..=end));
    rhagent_core::json::parse(answer).or_else(|error| {
        [fenced, bracketed].into_iter().flatten().find_map(|it| rhagent_core::json::parse(it).ok()).ok_or(error)
    })
}
