//! One config file: checked on its own, so that a fault has a file and a line, then merged with the others.

use std::path::{Path, PathBuf};

use rhagent_core::text::line_at;
use rhagent_core::{Error, Problem, Result, nearest};
use serde::de::DeserializeOwned;
use toml::{Table, Value};

use crate::disk;
use crate::hosts::HostRule;
use crate::settings::Settings;

#[derive(Default)]
pub struct Layer {
    pub file: PathBuf,
    pub table: Table,
}

impl Layer {
    pub fn read(file: &Path, problems: &mut Vec<Problem>) -> Result<Self> {
        disk::read_optional(file)?.map_or(Ok(Self::default()), |text| Self::parse(file, &text, problems))
    }

    pub fn parse(file: &Path, text: &str, problems: &mut Vec<Problem>) -> Result<Self> {
        let table: Table = parse_toml(file, text)?;
        if let Some((key, _)) = table.iter().find(|(_, value)| depth(value) > disk::MAX_DEPTH) {
            let fault = Error::config(format!("`{key}` is nested more than {} deep", disk::MAX_DEPTH));
            return Err(fault.in_file(file).at_line(line_of(std::slice::from_ref(key), text)));
        }
        let mut unknown = Vec::new();
        toml::Deserializer::parse(text)
            .and_then(|parser| serde_ignored::deserialize::<_, _, Settings>(parser, |key| unknown.push(keys_of(&key))))
            .map_err(|error| located(&error, file, text))?;
        // VisvoAI CLI writes this into every project's config.
        unknown.retain(|keys: &Vec<String>| *keys != ["project_id"]);
        problems.extend(unknown.iter().map(|keys| unknown_setting(keys, text).in_file(file).warning()));
        let layer = Self { file: file.to_owned(), table };
        let at_rule =
            |rule: &str, fault: Error| fault.in_file(file).at_line(line_of(&["permissions".into(), rule.into()], text));
        for rule in ["allow_write", "deny_read", "deny_write"] {
            if let Some(error) = crate::globs::glob_set(layer.list("permissions", rule), false).err() {
                return Err(at_rule(rule, Error::config(error)).help("write a glob such as `docs/**`"));
            }
        }
        if let Some(error) = layer.list("permissions", "allow_hosts").find_map(|host| HostRule::parse(host).err()) {
            return Err(at_rule("allow_hosts", Error::config(error)));
        }
        for rule in ["allow_shell", "allow_unconfined", "deny_shell"] {
            for prefix in layer.list("permissions", rule).filter(|prefix| is_meant_as_pattern(prefix)) {
                let literal =
                    at_rule(rule, Error::config(format!("\"{prefix}\" is no pattern, and matches only itself")));
                problems.push(literal.help("write the first words of a command, such as \"git push\"").warning());
            }
        }
        Ok(layer)
    }

    /// The texts in one of this layer's own lists.
    pub fn list<'a>(&'a self, section: &str, key: &str) -> impl Iterator<Item = &'a str> + use<'a> {
        let list = self.table.get(section).and_then(|section| section.get(key)?.as_array());
        list.into_iter().flatten().filter_map(Value::as_str)
    }

    /// The file, if it holds keys or headers and so must be hidden from agents.
    pub fn file_if_secret(&self) -> Option<PathBuf> {
        let mut providers = self.table.get("providers").and_then(Value::as_table).into_iter().flat_map(Table::values);
        // A provider has no setting `api_key`, but people write one.
        let is_secret = |provider: &Value| ["headers", "api_key"].iter().any(|key| provider.get(key).is_some());
        let secret = ["api_keys", "env"].iter().any(|key| self.table.contains_key(*key)) || providers.any(is_secret);
        secret.then(|| self.file.clone())
    }
}

/// A rule on commands may end in a `*` of its own, as other agents write it. Any other `*` would not match as meant.
fn is_meant_as_pattern(rule: &str) -> bool {
    let rule = rule.trim().trim_end_matches(')');
    rule == "Bash" || rule.strip_suffix(" *").or(rule.strip_suffix(":*")).unwrap_or(rule).contains('*')
}

/// Parses TOML. The faulty line is not quoted, since it may hold a key.
pub fn parse_toml<T: DeserializeOwned>(file: &Path, text: &str) -> Result<T> {
    toml::from_str(text).map_err(|error| located(&error, file, text))
}

fn located(error: &toml::de::Error, file: &Path, text: &str) -> Error {
    // Serde quotes a string that it did not expect, and that string may be a key.
    let message = match (error.message().split_once(" \""), error.message().rsplit_once("\", ")) {
        (Some((before, _)), Some((_, after))) => format!("{before}, {after}"),
        _ => error.message().to_owned(),
    };
    let error_line = error.span().map(|span| line_at(text, span.start));
    Error::config(message).in_file(file).at_line(error_line).help("correct that line, and try again")
}

fn depth(value: &Value) -> usize {
    let inner = value.as_array().into_iter().flatten().chain(value.as_table().into_iter().flat_map(Table::values));
    inner.map(|inner| depth(inner) + 1).max().unwrap_or(0)
}

/// Lays `over` on `base`, key by key.
pub fn merge(base: &mut Table, over: Table) {
    for (key, value) in over {
        match (base.get_mut(&key), value) {
            (Some(Value::Table(below)), Value::Table(above)) => merge(below, above),
            (_, value) => drop(base.insert(key, value)),
        }
    }
}

fn keys_of(path: &serde_ignored::Path) -> Vec<String> {
    use serde_ignored::Path::{Map, NewtypeStruct, NewtypeVariant, Root, Seq, Some};
    match path {
        Root => Vec::new(),
        Map { parent, key } => [keys_of(parent), vec![key.clone()]].concat(),
        Seq { parent, .. } | Some { parent } | NewtypeStruct { parent } | NewtypeVariant { parent } => keys_of(parent),
    }
}

fn unknown_setting(keys: &[String], text: &str) -> Error {
    let error = Error::config(format!("unknown setting `{}`", keys.join("."))).at_line(line_of(keys, text));
    let Some((name, parents)) = keys.split_last() else { return error };
    let schema = rhagent_core::Contract::of::<Settings>("", "").schema();
    let section =
        parents.iter().fold(&schema, |at, key| at["properties"].get(key).unwrap_or(&at["additionalProperties"]));
    let known: Vec<&str> =
        section["properties"].as_object().into_iter().flatten().map(|(key, _)| key.as_str()).collect();
    let mut sections = schema["properties"].as_object().into_iter().flatten();
    if let Some(near) = nearest(name, known.iter().copied()) {
        error.help(format!("did you mean `{near}`?"))
    } else if schema["properties"].get(name).is_some() {
        error.help(format!("`{name}` belongs at the top, above the first [section]"))
    } else if let Some((section, _)) = sections.find(|(_, section)| section["properties"].get(name).is_some()) {
        error.help(format!("`{name}` belongs under [{section}]"))
    } else {
        error.help(format!("the settings here are: {}", known.join(", ")))
    }
}

pub fn line_of(keys: &[String], text: &str) -> Option<usize> {
    let document = toml_edit::Document::parse(text).ok()?;
    let (name, parents) = keys.split_last()?;
    let table = parents.iter().try_fold(document.as_item(), |item, key| item.get(key))?.as_table_like()?;
    Some(line_at(text, table.key(name)?.span()?.start))
}
