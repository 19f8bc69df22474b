//! What a tool call returns.

use serde_json::Value;

use super::Image;

/// What a call gave: text for a model, and a value for a script.
#[derive(Debug, Clone, Default)]
pub struct Output {
    /// What a model reads.
    pub text: String,
    /// What a script gets, where that is not the text.
    pub value: Option<Value>,
    /// Images for the model.
    pub images: Vec<Image>,
    /// Bytes already gone from the middle of `text`.
    pub dropped: usize,
    /// The text quotes files, so its control characters are content and not drawing.
    pub is_verbatim: bool,
    /// A confined command was stopped by its confinement.
    pub was_refused: bool,
    pub diff: Option<String>,
}

impl Output {
    /// The value that a script gets.
    pub fn into_value(self) -> Value {
        self.value.unwrap_or(Value::String(self.text))
    }

    /// Adds a line of rhagent's own, in brackets.
    pub fn note(&mut self, note: &str) {
        let gap = if self.text.is_empty() || self.text.ends_with('\n') { "" } else { "\n" };
        self.text.extend([gap, "[", note, "]"]);
    }

    pub fn with_value(text: impl Into<String>, value: impl Into<Value>) -> Self {
        Self { text: text.into(), value: Some(value.into()), ..Self::default() }
    }
}

impl From<String> for Output {
    fn from(text: String) -> Self {
        Self { text, ..Self::default() }
    }
}

impl From<Value> for Output {
    fn from(value: Value) -> Self {
        match value {
            Value::String(text) => text.into(),
            value => Self::with_value(value.to_string(), value),
        }
    }
}
