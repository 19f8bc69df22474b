//! The functions that `scripts/setups` has besides Rhai's own. None of them writes or runs anything.

use std::path::Path;

use rhagent_core::Result;
use rhagent_core::text::{matches_pattern, sha256, shorten};
use rhai::serde::to_dynamic;
use rhai::{Array, Dynamic, Engine, EvalAltResult};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::json::read_json_at;
use crate::settings::{ServerSettings, Settings};
use crate::tool_names::{OTHER_NAMES, our_name};
use crate::{disk, links, parse_toml};

pub fn register(engine: &mut Engine) {
    engine
        .register_fn("env", |name: &str| give(Ok(std::env::var(name).ok())))
        .register_fn("user_folder", || give(Ok(std::env::home_dir().unwrap_or_default())))
        .register_fn("exists", |path: &str| Path::new(path).exists())
        .register_fn("is_dir", |path: &str| Path::new(path).is_dir())
        .register_fn("entries", |folder: &str| give(Ok(disk::entries(folder.as_ref()))))
        .register_fn("real_path", |path: &str| give(Ok(links::resolve(path.as_ref()))))
        .register_fn("path_inside", |folder: &str, named: &str| give(Ok(links::inside(folder.as_ref(), named))))
        .register_fn("read_text", |file: &str| give(disk::read_text(file.as_ref())))
        .register_fn("read_data", |file: &str, keys: Array| give(read_data(file.as_ref(), &keys)))
        .register_fn("keys_in_order", |file: &str, keys: Array| give(read_data(file.as_ref(), &keys).map(keys_of)))
        .register_fn("parse_toml", |text: &str| give(parse_toml::<Value>("TOML".as_ref(), text)))
        .register_fn("is_valid_server", |fields: Dynamic| ServerSettings::deserialize(json!(fields)).is_ok())
        .register_fn("is_valid_settings", |fields: Dynamic| {
            toml::Table::deserialize(json!(fields)).is_ok_and(|table| table.try_into::<Settings>().is_ok())
        })
        .register_fn("is_regex", |text: &str| regex::Regex::new(text).is_ok())
        .register_fn("fits_regex", |text: &str, regex: &str| regex::Regex::new(regex).is_ok_and(|it| it.is_match(text)))
        .register_fn("names_secret", crate::keys::names_secret)
        .register_fn("sha256", |text: &str| sha256(text))
        .register_fn("is_glob", |text: &str| crate::globs::glob_set([text], false).is_ok())
        .register_fn("escape_glob", globset::escape)
        .register_fn("our_name", our_name)
        .register_fn("other_names", || give(Ok(Vec::from_iter(OTHER_NAMES.keys()))))
        // As in every other script.
        .register_fn("matches_pattern", |name: &str, pattern: &str| matches_pattern(pattern, name))
        .register_fn("shorten", |text: &str, most: i64| shorten(text, most as usize))
        .register_fn("trim", |text: &str| text.trim().to_owned())
        .register_fn("join", |items: Array, between: &str| in_words(&items).join(between));
}

/// An error is thrown as a fault, which the script can list among a set-up's problems.
fn give(outcome: Result<impl serde::Serialize>) -> Result<Dynamic, Box<EvalAltResult>> {
    match outcome {
        Ok(value) => to_dynamic(value),
        Err(error) => Err(EvalAltResult::ErrorRuntime(to_dynamic(error)?, rhai::Position::NONE).into()),
    }
}

/// The value below some keys of a JSON or TOML file, or null.
fn read_data(file: &Path, keys: &Array) -> Result<Value> {
    if file.extension().is_none_or(|ending| ending != "toml") {
        return read_json_at(file, &in_words(keys));
    }
    let whole: Value = parse_toml(file, &disk::read_optional(file)?.unwrap_or_default())?;
    Ok(in_words(keys).iter().fold(&whole, |table, key| &table[key]).clone())
}

fn keys_of(table: Value) -> Vec<String> {
    table.as_object().into_iter().flatten().map(|(key, _)| key.clone()).collect()
}

fn in_words(items: &Array) -> Vec<String> {
    items.iter().map(Dynamic::to_string).collect()
}
