//! `apropos` and `doc`, over tools, agents, skills and the Rhai API itself.

use std::sync::Arc;

use rhagent_core::script::Library;
use rhagent_core::script::comment::contract_of;
use rhagent_core::script::overrides::Function;
use rhagent_core::text::{first_line, shorten};
use rhagent_core::{Contract, Error, Result, TypeInfo, shipped};
use serde_json::{Value, json};

use crate::catalog::Catalog;

pub struct Doc {
    pub name: String,
    pub kind: &'static str,
    pub json: Value,
}

#[derive(Default)]
pub struct Docs(Vec<Doc>);

impl Docs {
    /// Each tool, and each object whose methods are tools.
    pub fn of_tools(tools: &[Arc<Contract>]) -> Self {
        let mut docs: Vec<Doc> = tools.iter().map(|contract| of_contract(contract, "tool")).collect();
        let owners: indexmap::IndexSet<&str> =
            tools.iter().filter_map(|tool| Some(tool.name.rsplit_once('.')?.0)).collect();
        for name in owners {
            let members: Vec<_> = tools
                .iter()
                .filter(|tool| tool.name.strip_prefix(name).is_some_and(|it| it.starts_with('.')))
                .collect();
            let json = json!({ "version": 1, "name": name, "members": members });
            docs.push(Doc { name: name.into(), kind: "object", json });
        }
        Self(docs)
    }

    pub fn of_everything(tools: &[Arc<Contract>], catalog: &Catalog, library: &Library) -> Self {
        let mut docs = Self::of_tools(tools);
        docs.0.extend(catalog.agents.in_effect().map(|it| Doc {
            name: it.name.clone(),
            kind: "agent",
            json: json!(it),
        }));
        docs.0.extend(catalog.skills.in_effect().map(|it| Doc {
            name: it.name.clone(),
            kind: "skill",
            json: json!(it),
        }));
        docs.0.extend(api(library).iter().flat_map(|(_, contracts)| contracts).map(|it| of_contract(it, "function")));
        docs
    }

    /// A row for each entry whose name or first line matches: `name`, `kind` and `summary`.
    pub fn apropos(&self, pattern: &str) -> Result<Vec<Value>> {
        let regex = regex::RegexBuilder::new(pattern).case_insensitive(true).build();
        let regex = regex.map_err(|error| Error::config(format!("bad pattern: {error}")))?;
        let row = |doc: &Doc| {
            let summary = shorten(first_line(doc.json["description"].as_str().unwrap_or_default()), 200);
            let is_listed = doc.kind != "object" && doc.json["hidden"] != true;
            (is_listed && (regex.is_match(&doc.name) || regex.is_match(&summary)))
                .then(|| json!({ "name": doc.name, "kind": doc.kind, "summary": summary }))
        };
        Ok(self.0.iter().filter_map(row).collect())
    }

    /// The entry called `name`. With a `kind`, only of that kind.
    pub fn find(&self, name: &str, kind: Option<&str>) -> Result<&Doc> {
        let candidates = || self.0.iter().filter(|doc| kind.is_none_or(|kind| kind == doc.kind));
        let exact = candidates().find(|doc| doc.name == name);
        let found = exact.or_else(|| candidates().find(|doc| doc.kind == "tool" && doc.name.replace('.', "_") == name));
        let found = found.or_else(|| candidates().find(|doc| doc.name.split_once("::").is_some_and(|it| it.1 == name)));
        let found = found
            .or_else(|| candidates().find(|doc| doc.kind == "function" && doc.name.rsplit('.').next() == Some(name)));
        found.ok_or_else(|| Error::unknown("name", name, candidates().map(|doc| doc.name.as_str())))
    }
}

fn described(entry: &str) -> Option<Contract> {
    let (signature, comment) = entry.split_once(")\n")?;
    let (name, params) = signature.split_once('(')?;
    let params = params.split(", ").filter(|it| !it.is_empty()).map(String::from).collect();
    contract_of(&Function { name: name.into(), params, comment: comment.trim().into() }, false).ok()
}

/// The native functions and the hooks, in titled sections.
fn native_sections() -> Vec<(String, Vec<Contract>)> {
    let sections = shipped::text("std/natives.txt").unwrap_or_default().split("\n# ").skip(1);
    let titled = sections.filter_map(|section| section.split_once("\n\n"));
    titled.map(|(title, entries)| (title.into(), entries.split("\n\n").filter_map(described).collect())).collect()
}

/// The Rhai API, in titled sections: the native functions, then the hooks and the standard library.
fn api(library: &Library) -> Vec<(String, Vec<Contract>)> {
    let mut sections = native_sections();
    for name in shipped::script_names()
        .into_iter()
        .filter(|name| name.starts_with("std/") || !(name.contains('/') || name == "setups"))
    {
        let prefix = name.trim_start_matches("std/");
        let functions = library.script(&name).map(|script| script.functions()).unwrap_or_default();
        let commented = functions.into_iter().filter(|it| !it.comment.is_empty() && !it.name.starts_with("cmd_"));
        let contracts = commented
            .filter_map(|it| contract_of(&Function { name: format!("{prefix}::{}", it.name), ..it }, false).ok());
        sections.push((format!("`import \"{name}\" as {prefix};`"), contracts.collect()));
    }
    for contract in sections.iter_mut().flat_map(|(_, contracts)| contracts) {
        contract.signature = contract.signature.replace("=None", "?");
        contract.parameters.iter_mut().map(|it| &mut it.shape).chain([&mut contract.returns]).for_each(in_rhai_terms);
    }
    sections
}

/// A contract names types as Python does, which would puzzle a reader of Rhai's own API.
fn in_rhai_terms(shape: &mut TypeInfo) {
    let ours = [("str", "string"), ("dict", "map"), ("list", "array"), ("Any", "any")];
    if let Some((_, name)) = ours.into_iter().find(|(python, _)| *python == shape.name) {
        shape.name = name.into();
    }
    shape.arguments.retain(|inner| inner.kind != "any");
    shape.arguments.iter_mut().for_each(in_rhai_terms);
}

/// The whole Rhai API as JSON: each function's contract, with the `section` that it is in.
pub fn reference_json(library: &Library) -> Value {
    let entry = |title: &str, contract: &Contract| {
        let mut json = of_contract(contract, "function").json;
        json["section"] = title.into();
        json
    };
    api(library).iter().flat_map(|(title, contracts)| contracts.iter().map(|it| entry(title, it))).collect()
}

fn of_contract(contract: &Contract, kind: &'static str) -> Doc {
    let mut json = json!(contract);
    if kind != "tool"
        && let Some(fields) = json.as_object_mut()
    {
        fields.retain(|name, _| name != "gate" && name != "tag");
    }
    Doc { name: contract.name.clone(), kind, json }
}
