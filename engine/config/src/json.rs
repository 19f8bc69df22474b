//! Reads the JSON files that other programs and their users write.

use std::collections::HashMap;
use std::io::ErrorKind::{NotADirectory, NotFound};
use std::path::Path;

use rhagent_core::json::parse;
use rhagent_core::text::decode;
use rhagent_core::{Error, Result};
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::disk;

/// `~/.claude.json` holds a history too, and grows large.
const MAX_BYTES: u64 = 64 << 20;

/// A file's contents, which may have comments and trailing commas. One that is missing or empty gives the default.
pub fn read_json<T: DeserializeOwned + Default>(file: &Path) -> Result<T> {
    let bytes = match disk::read_bytes(file, MAX_BYTES) {
        Err(error) if matches!(error.kind(), NotFound | NotADirectory) => return Ok(T::default()),
        other => other.map_err(|error| Error::config(format!("cannot read it: {error}")).in_file(file))?,
    };
    let text = decode(&bytes);
    let parsed = parse(&text).or_else(|error| match without_comments(&text) {
        Some(plain) if plain.trim().is_empty() => Ok(T::default()),
        Some(plain) => parse(&plain),
        None => Err(error),
    });
    parsed.map_err(|error| {
        // Serde would quote a value, which may be a key.
        let cause = if error.is_data() { "a field is missing or has the wrong type".into() } else { error.to_string() };
        Error::config(format!("cannot read it: {cause}")).in_file(file).at_line(error.line()).help("correct that line")
    })
}

/// The value below some keys, or null. The rest of the file is checked, but not built.
pub fn read_json_at(file: &Path, keys: &[String]) -> Result<Value> {
    type Fields = HashMap<String, Box<RawValue>>;
    let Some((first, rest)) = keys.split_first() else { return read_json(file) };
    let mut part = read_json::<Fields>(file)?.remove(first);
    for key in rest {
        part = part.and_then(|part| parse::<Fields>(part.get()).ok()?.remove(key));
    }
    part.map_or(Ok(Value::Null), |part| parse(part.get()).map_err(|error| Error::config(error).in_file(file)))
}

fn without_comments(text: &str) -> Option<String> {
    let mut blanked = text.as_bytes().to_vec();
    json_strip_comments::strip_slice(&mut blanked).ok()?;
    // The line ends in a comment are put back, so that a fault keeps its line.
    text.match_indices('\n').for_each(|(at, _)| blanked[at] = b'\n');
    String::from_utf8(blanked).ok()
}
