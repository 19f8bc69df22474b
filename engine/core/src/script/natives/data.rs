//! Functions on values alone, which every script has, the model's included.

use std::hash::{Hash, Hasher};

use rhai::{Array, Dynamic, ImmutableString, Map};

use crate::script::package::Registrar;
use crate::script::value::{Fallible, from_json, to_arguments, to_json};
use crate::types::Error;
use crate::types::text::{decode, escape_controls, matches_pattern, plain, shorten, substitute};

/// No one call builds a longer text, since no limit can interrupt it.
pub const LONGEST_TEXT: usize = 1 << 28;

pub fn register(add: &mut Registrar) {
    add.function("join", |items: &mut Array, between: &str| {
        let pieces: Vec<String> = items.iter().map(Dynamic::to_string).collect();
        if pieces.len().saturating_mul(between.len()) > LONGEST_TEXT {
            return Err("the joined text would be too long".into());
        }
        Ok(pieces.join(between))
    });
    add.changing("replace", |text: &mut ImmutableString, old: &str, new: &str| replace(text, old, new));
    add.changing("replace", |text: &mut ImmutableString, old: char, new: &str| replace(text, &old.to_string(), new));
    // Rhai's own `trim` and `replace` give `()`, so that `command.trim() == "x"` would silently be false.
    add.changing("replace", |text: &mut ImmutableString, old: &str, new: char| replace(text, old, &new.to_string()));
    add.changing("replace", |text: &mut ImmutableString, old: char, new: char| {
        replace(text, &old.to_string(), &new.to_string())
    });
    add.changing("trim", |text: &mut ImmutableString| {
        *text = text.trim().into();
        Ok(text.clone())
    });
    add.function("shorten", |text: &str, most: i64| Ok(shorten(text, most.max(0) as usize)));
    add.function("escape_controls", |text: &str| Ok(escape_controls(text).into_owned()));
    add.function("matches_pattern", |name: &str, pattern: &str| Ok(matches_pattern(pattern, name)));
    add.function("find_all", |text: &str, pattern: &str| {
        let regex = regex::Regex::new(pattern).map_err(Error::config)?;
        let found = regex.captures_iter(text).filter_map(|found| found.get(1).or(found.get(0))).take(1 << 20);
        Ok(found.map(|found| Dynamic::from(found.as_str().to_owned())).collect::<Array>())
    });
    add.function("replace_all", |text: &str, pattern: &str, with: &str| {
        let regex = regex::Regex::new(pattern).map_err(Error::config)?;
        let mut length = text.len();
        let replaced = regex.replace_all(text, |found: &regex::Captures| {
            let mut piece = String::new();
            if length < LONGEST_TEXT {
                found.expand(with, &mut piece);
                length += piece.len();
            }
            piece
        });
        if length < LONGEST_TEXT {
            Ok(replaced.into_owned())
        } else {
            Err("the replaced text would be too long".into())
        }
    });
    add.function("substitute", |template: &str, values: Map| {
        let (values, mut length) = (to_arguments(values)?, 0);
        let filled = substitute(template, |name| {
            values.get(name).filter(|_| length < LONGEST_TEXT).map(plain).inspect(|value| length += value.len())
        });
        if length < LONGEST_TEXT { Ok(filled) } else { Err("the filled text would be too long".into()) }
    });

    add.function("fingerprint", |value: Dynamic| {
        let mut hasher = std::hash::DefaultHasher::new();
        to_json(&value)?.hash(&mut hasher);
        Ok(format!("{:016x}", hasher.finish()))
    });
    add.function("parse_json", |text: &str| {
        let parsed = crate::types::json::parse(&decode(text.as_bytes()));
        Ok(from_json(&parsed.map_err(|error| Error::config(format!("bad JSON: {error}")))?))
    });
    add.function("to_json", |value: Dynamic| Ok(to_json(&value)?.to_string()));
    add.function("to_json", |value: Map| Ok(to_json(&value.into())?.to_string()));
    add.function("to_pretty_json", |value: Dynamic| Ok(format!("{:#}", to_json(&value)?)));
}

/// Rhai's own `replace` looks at the size only after it has built the text.
fn replace(text: &mut ImmutableString, old: &str, new: &str) -> Fallible<ImmutableString> {
    if text.matches(old).count().saturating_mul(new.len().saturating_sub(old.len())) > LONGEST_TEXT {
        return Err("the replaced text would be too long".into());
    }
    if !text.is_empty() {
        *text = text.replace(old, new).into();
    }
    Ok(text.clone())
}
