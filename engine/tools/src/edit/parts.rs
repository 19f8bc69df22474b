//! Describes a call that makes several changes as the simple calls that policies know.

use std::path::PathBuf;

use rhagent_core::{Arguments, Place, Result};
use serde::Deserialize;
use serde_json::{Value, json};

use super::patch::{self, Action};
use super::replace::Edit;
use crate::paths::{absolute, target_of};

/// One change's share of a call.
pub struct Part {
    pub tool: &'static str,
    pub args: Arguments,
    /// The file, with links resolved.
    pub path: PathBuf,
}

/// The parts of a call of `tool`. Arguments that are not a built-in's have none: a user's tool may have its name.
pub fn parts_of(tool: &str, args: &Arguments, place: &Place) -> Result<Vec<Part>> {
    let given = |name: &str| args.get(name).and_then(Value::as_str).unwrap_or_default();
    let edit = |path: &str, old: &str, new: &str| json!({ "path": path, "old_string": old, "new_string": new });
    let write = |path: &str, content: &str| ("write_file", json!({ "path": path, "content": content }));
    let mut calls = Vec::new();
    if tool == "edit_file" && args.contains_key("edits") {
        for it in Edit::deserialize(args).map_or(Ok(Vec::new()), |edit| edit.replacements())? {
            let mut args = edit(given("path"), &it.old_string, &it.new_string);
            it.replace_all.inspect(|all| args["replace_all"] = (*all).into());
            calls.push(("edit_file", args));
        }
    } else if tool == "apply_patch" {
        for section in patch::parse(given("patch")).unwrap_or_default() {
            match &section.action {
                Action::Add(content) => calls.push(write(section.path, content)),
                Action::Delete => calls.push(write(section.path, "")),
                Action::Update { move_to, hunks } => {
                    calls.extend(hunks.iter().map(|hunk| ("edit_file", edit(section.path, &hunk.old, &hunk.new))));
                    if let Some(target) = move_to {
                        let added: String = hunks.iter().map(|hunk| hunk.new.as_str()).collect();
                        calls.extend([write(section.path, ""), write(target, &added)]);
                    }
                }
            }
        }
    }
    let part = |(tool, mut args): (&'static str, Value)| {
        let path = target_of(&absolute(place, args["path"].as_str().unwrap_or_default()))?;
        Ok(Part { tool, args: args.as_object_mut().map(std::mem::take).unwrap_or_default(), path })
    };
    calls.into_iter().map(part).collect()
}
