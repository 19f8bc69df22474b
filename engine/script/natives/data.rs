//! Functions on values alone, which every script has, the model's included.

use std::hash::{Hash, Hasher};

use rhai::{Array, Dynamic, ImmutableString, Map};
use serde_json::{Value, json};

use crate::script::package::Registrar;
use crate::script::value::{Fallible, from_json, to_arguments, to_json};
use crate::table::{self, Table};
use crate::types::text::{decode, escape_controls, matches_pattern, plain, shorten, substitute};
use crate::types::{Error, Result};

/// No one call builds a longer text, since no limit can interrupt it.
const LONGEST_TEXT: usize = 1 << 28;

pub fn register(add: &mut Registrar) {
    super::padding::register(add);
    // Rhai's own `sleep` would escape every limit. Scripts that may wait get a better one.
    add.function("sleep", |_: i64| -> Fallible<()> { Err("`sleep` is not available here".into()) });
    add.function("sleep", |_: f64| -> Fallible<()> { Err("`sleep` is not available here".into()) });

    add.describe(
        "join(items, between)",
        "An array's items as one text.
         @param items: array
         @param between: string
         @returns string",
    );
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
    add.describe(
        "shorten(text, most)",
        "Text cut to a number of characters, with an ellipsis where it was cut.
         @param text: string
         @param most: int
         @returns string",
    );
    add.function("shorten", |text: &str, most: i64| Ok(shorten(text, most.max(0) as usize)));
    add.describe(
        "escape_controls(text)",
        "Text with each character that could drive a terminal spelled out.
         @param text: string
         @returns string",
    );
    add.function("escape_controls", |text: &str| Ok(escape_controls(text).into_owned()));
    add.describe(
        "matches_pattern(name, pattern)",
        "Whether a name fits a pattern in which `*` stands for any text.
         @param name: string
         @param pattern: string
         @returns bool",
    );
    add.function("matches_pattern", |name: &str, pattern: &str| Ok(matches_pattern(pattern, name)));
    add.describe(
        "matches_glob(path, glob)",
        "Whether a path fits a glob, in which `*` stays within a folder and `**` does not.
         @param path: string
         @param glob: string
         @returns bool",
    );
    add.function("matches_glob", |path: &str, glob: &str| {
        let glob = globset::GlobBuilder::new(glob.trim_start_matches("./")).literal_separator(true).build();
        Ok(glob.map_err(Error::config)?.compile_matcher().is_match(path))
    });
    add.describe(
        "find_all(text, pattern)",
        "Each match of a regular expression, or of its first group.
         @param text: string
         @param pattern: string
         @returns [string]",
    );
    add.function("find_all", |text: &str, pattern: &str| {
        let regex = regex::Regex::new(pattern).map_err(Error::config)?;
        let found = regex.captures_iter(text).filter_map(|found| found.get(1).or(found.get(0))).take(1 << 20);
        Ok(found.map(|found| Dynamic::from(found.as_str().to_owned())).collect::<Array>())
    });
    add.describe(
        "replace_all(text, pattern, with)",
        "Replace each match of a regular expression.
         @param text: string
         @param pattern: string
         @param with: string In it, `$1` is the first group.
         @returns string",
    );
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
    add.describe(
        "substitute(template, values)",
        "Replace each `$name` that has a value, in one pass.
         @param template: string
         @param values: map
         @returns string",
    );
    add.function("substitute", |template: &str, values: Map| {
        let (values, mut length) = (to_arguments(values)?, 0);
        let filled = substitute(template, |name| {
            values.get(name).filter(|_| length < LONGEST_TEXT).map(plain).inspect(|value| length += value.len())
        });
        if length < LONGEST_TEXT { Ok(filled) } else { Err("the filled text would be too long".into()) }
    });

    add.describe(
        "fingerprint(value)",
        "A short text that is the same for equal values. It is no secure hash, and may differ in a later release.
        @param value: any
        @returns string",
    );
    add.function("fingerprint", |value: Dynamic| {
        let mut hasher = std::hash::DefaultHasher::new();
        to_json(&value)?.hash(&mut hasher);
        Ok(format!("{:016x}", hasher.finish()))
    });
    add.describe(
        "parse_json(text)",
        "The value that JSON text holds.
         @param text: string",
    );
    add.function("parse_json", |text: &str| {
        let parsed = crate::types::json::parse(&decode(text.as_bytes()));
        Ok(from_json(&parsed.map_err(|error| Error::config(format!("bad JSON: {error}")))?))
    });
    add.describe(
        "to_json(value)",
        "A value as JSON on one line.
         @param value: any
         @returns string",
    );
    add.function("to_json", |value: Dynamic| Ok(to_json(&value)?.to_string()));
    add.function("to_json", |value: Map| Ok(to_json(&value.into())?.to_string()));
    add.describe(
        "to_pretty_json(value)",
        "A value as indented JSON.
         @param value: any
         @returns string",
    );
    add.function("to_pretty_json", |value: Dynamic| Ok(format!("{:#}", to_json(&value)?)));
    add.describe(
        "parse_toml(text)",
        "The table that TOML text holds.
         @param text: string
         @returns map",
    );
    add.function("parse_toml", |text: &str| {
        Ok(from_json(&toml_as_json(crate::config::parse_toml("TOML".as_ref(), text)?)))
    });
    add.describe(
        "to_toml(value)",
        "A map as TOML.
         @param value: map
         @returns string",
    );
    add.function("to_toml", |value: Map| Ok(toml::to_string(&to_arguments(value)?).map_err(Error::config)?));
    add.describe(
        "parse_csv(text)",
        "The rows of CSV or TSV text, read as `rhagent batch` reads them.
         @param text: string
         @returns [map] Each row's cells, by column.",
    );
    add.function("parse_csv", |text: &str| {
        let rows = Table::open(std::io::Cursor::new(decode(text.as_bytes()).into_owned()), None)
            .and_then(|table| table.map(|(_, row)| row).collect::<Result<Vec<_>>>());
        Ok(from_json(&json!(rows.map_err(|error| error.in_file("CSV"))?)))
    });
    add.describe(
        "to_csv(rows, columns)",
        "Rows as CSV. Text that looks like a formula stays text.
         @param rows: [map]
         @param columns: [string] Which fields, in order.
         @returns string",
    );
    add.function("to_csv", |rows: Array, columns: Array| {
        let columns: Vec<String> = columns.iter().map(Dynamic::to_string).collect();
        if rows.len().saturating_mul(columns.len()) > LONGEST_TEXT {
            return Err("the table would be too large".into());
        }
        if columns.iter().collect::<std::collections::HashSet<_>>().len() < columns.len() {
            return Err("a column is named twice".into());
        }
        let mut text = table::line(&columns.iter().map(|name| json!(name)).collect::<Vec<_>>());
        for row in rows.iter().map(to_json) {
            text += &row.map(|row| table::line(&columns.iter().map(|name| row[name].clone()).collect::<Vec<_>>()))?;
        }
        Ok(text)
    });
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

fn toml_as_json(value: toml::Value) -> Value {
    match value {
        toml::Value::Datetime(moment) => moment.to_string().into(),
        toml::Value::Array(items) => items.into_iter().map(toml_as_json).collect(),
        toml::Value::Table(fields) => fields.into_iter().map(|(name, field)| (name, toml_as_json(field))).collect(),
        simple => json!(simple),
    }
}
