//! Reads JSON as other programs write it.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde::de::DeserializeOwned;
use serde_json::Value;

/// Like `serde_json::from_str`, but with [`whole_characters`].
pub fn parse<T: DeserializeOwned>(text: &str) -> serde_json::Result<T> {
    serde_json::from_str(text).or_else(|_| serde_json::from_str(&whole_characters(text)))
}

/// JSON with U+FFFD for each half of a surrogate pair. JavaScript and Python write those when they cut a string short.
pub fn whole_characters(text: &str) -> Cow<'_, str> {
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i-u)\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(\\ud[89a-f][0-9a-f]{2})|\\\\")
            .expect("it is valid")
    });
    if !text.contains("\\ud") && !text.contains("\\uD") {
        return text.into();
    }
    ESCAPE.replace_all(
        text,
        |found: &Captures| if found.get(1).is_some() { "\\ufffd".into() } else { found[0].to_owned() },
    )
}

/// The items of a list, or any other value as a list of one.
pub fn one_or_many(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}
