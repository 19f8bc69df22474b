//! TOML, CSV, globs, times and digests, which every script has.

use rhagent_core::script::natives::LONGEST_TEXT;
use rhagent_core::script::{Registrar, from_json, to_arguments, to_json};
use rhagent_core::text::decode;
use rhagent_core::{Error, Result};
use rhai::{Array, Dynamic, Map};
use serde_json::{Value, json};

use crate::table::{self, Table};

pub fn register(add: &mut Registrar) {
    add.function("matches_glob", |path: &str, glob: &str| {
        Ok(rhagent_config::glob_set([glob], false).map_err(Error::config)?.is_match(path))
    });
    add.function("diff_texts", |old: &str, new: &str, old_name: &str, new_name: &str| {
        let diff = rhagent_workspace::unified("", old.as_bytes(), new.as_bytes());
        let hunks = diff.splitn(3, '\n').nth(2).filter(|_| old != new);
        Ok(hunks.map(|hunks| format!("--- {old_name}\n+++ {new_name}\n{hunks}")).unwrap_or_default())
    });
    add.function("sha256", |text: &str| Ok(rhagent_core::text::sha256(text)));
    add.function("clock", || Ok(jiff::Timestamp::now().as_duration().as_secs_f64()));
    add.function("clock", |time: &str| {
        let bad = |_| Error::config(format!("{time:?} is no RFC 3339 time")).help("write it as 2030-01-31T09:30:00Z");
        Ok(time.parse::<jiff::Timestamp>().map_err(bad)?.as_duration().as_secs_f64())
    });
    add.function("parse_toml", |text: &str| {
        Ok(from_json(&toml_as_json(rhagent_config::parse_toml("TOML".as_ref(), text)?)))
    });
    add.function("to_toml", |value: Map| Ok(toml::to_string(&to_arguments(value)?).map_err(Error::config)?));
    add.function("parse_csv", |text: &str| {
        let rows = Table::open(std::io::Cursor::new(decode(text.as_bytes()).into_owned()), None)
            .and_then(|table| table.map(|(_, row)| row).collect::<Result<Vec<_>>>());
        Ok(from_json(&json!(rows.map_err(|error| error.in_file("CSV"))?)))
    });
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

fn toml_as_json(value: toml::Value) -> Value {
    match value {
        toml::Value::Datetime(moment) => moment.to_string().into(),
        toml::Value::Array(items) => items.into_iter().map(toml_as_json).collect(),
        toml::Value::Table(fields) => fields.into_iter().map(|(name, field)| (name, toml_as_json(field))).collect(),
        simple => json!(simple),
    }
}
