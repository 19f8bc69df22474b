//! Checks a final answer against a JSON Schema. It needs nothing of the provider, so it works on all of them.

use serde_json::Value;

use crate::types::{Error, Result};

/// Without the feature `schema` there is no validator, and so no run can begin with a schema.
#[cfg(not(feature = "schema"))]
impl Schema {
    pub fn check(&self) -> Result<()> {
        Err(Error::config("a schema needs the feature `schema` of rhagent-core"))
    }

    fn misfits(&self, _: &Value) -> Result<Vec<String>> {
        self.check().map(|()| Vec::new())
    }
}

#[derive(Default)]
pub struct Schema {
    pub json: Value,
    #[cfg(feature = "schema")]
    validator: std::sync::OnceLock<Result<jsonschema::Validator>>,
}

impl Schema {
    pub fn new(json: Value) -> Self {
        Self { json, ..Self::default() }
    }

    /// The valid value in `answer`, or what is wrong with it.
    pub fn read(&self, answer: &str) -> Result<Value, Vec<String>> {
        let value = json_in(answer).map_err(|error| vec![format!("it is not JSON: {error}")])?;
        let misfits = self.misfits(&value).map_err(|error| vec![error.to_string()])?;
        if misfits.is_empty() { Ok(value) } else { Err(misfits) }
    }
}

#[cfg(feature = "schema")]
impl Schema {
    pub fn check(&self) -> Result<()> {
        self.validator().map(drop)
    }

    fn validator(&self) -> Result<&jsonschema::Validator> {
        let invalid = |error| Error::config(format!("this is not a usable JSON Schema: {error}"));
        self.validator
            .get_or_init(|| jsonschema::validator_for(&self.json).map_err(invalid))
            .as_ref()
            .map_err(Clone::clone)
    }

    fn misfits(&self, value: &Value) -> Result<Vec<String>> {
        const MAX_ERRORS: usize = 10;
        let describe = |error: jsonschema::ValidationError| {
            format!("at ${}: {}", error.instance_path(), crate::types::text::shorten(&error.to_string(), 300))
        };
        Ok(self.validator()?.iter_errors(value).take(MAX_ERRORS).map(describe).collect())
    }
}

/// Models like to wrap JSON in a code fence or a sentence.
fn json_in(answer: &str) -> serde_json::Result<Value> {
    let fenced =
        answer.split_once("```").and_then(|(_, rest)| rest.split_once('\n')?.1.rsplit_once("```")).map(|it| it.0);
    let bracketed =
        answer.find(['{', '[']).zip(answer.rfind(['}', ']'])).and_then(|(start, end)| answer.get(start..=end));
    crate::types::json::parse(answer).or_else(|error| {
        [fenced, bracketed].into_iter().flatten().find_map(|it| crate::types::json::parse(it).ok()).ok_or(error)
    })
}
