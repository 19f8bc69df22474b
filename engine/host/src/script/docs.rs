//! `apropos` and `doc`, over tools, agents, skills and the Rhai API itself.

use std::fmt::Write;
use std::sync::Arc;

use rhagent_core::script::Library;
use rhagent_core::script::comment::contract_of;
use rhagent_core::script::overrides::Function;
use rhagent_core::text::{first_line, plain, shorten};
use rhagent_core::{Contract, Error, Parameter, Result, TypeInfo, shipped};
use serde_json::{Value, json};

use crate::catalog::Catalog;

pub struct Doc {
    pub name: String,
    pub kind: &'static str,
    pub json: Value,
    pub text: String,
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
            let lines =
                members.iter().map(|it| format!("\n  {}({})  {}", it.name, it.signature, first_line(&it.description)));
            let (json, text) = (json!({ "version": 1, "name": name, "members": members }), lines.collect::<String>());
            docs.push(Doc { name: name.into(), kind: "object", json, text: format!("{name}\n{text}") });
        }
        Self(docs)
    }

    pub fn of_everything(tools: &[Arc<Contract>], catalog: &Catalog, library: &Library) -> Self {
        let mut docs = Self::of_tools(tools);
        for agent in catalog.agents.in_effect() {
            let (tools, model) = (plain(&json!(agent.tools)), agent.model.as_deref().unwrap_or("inherit"));
            let text = format!(
                "agent {}\n\n{}\n\ntools: {tools}\nmodel: {model}\n\n{}",
                agent.name, agent.description, agent.prompt
            );
            docs.0.push(Doc { name: agent.name.clone(), kind: "agent", json: json!(agent), text });
        }
        for skill in catalog.skills.in_effect() {
            let args: String = skill.args.iter().map(|(name, meaning)| format!("  ${name}  {meaning}\n")).collect();
            let text = format!("skill {}\n\n{}\n{args}\n{}", skill.name, skill.description, skill.body);
            docs.0.push(Doc { name: skill.name.clone(), kind: "skill", json: json!(skill), text });
        }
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

fn heading(contract: &Contract) -> String {
    let returns = if contract.returns.kind == "any" { String::new() } else { format!(" -> {}", contract.returns) };
    format!("{}({}){returns}", contract.name, contract.signature)
}

fn typed(parameter: &Parameter) -> String {
    format!("{}: {}{}", parameter.name, parameter.shape, if parameter.required { "" } else { " (optional)" })
}

fn of_contract(contract: &Contract, kind: &'static str) -> Doc {
    let mut json = json!(contract);
    let mut text = format!("{}\n\n{}\n", heading(contract), contract.description);
    list_fields(&mut text, &contract.parameters, 1);
    let _ = write!(
        text,
        "\n  returns {}  {}",
        contract.returns,
        contract.returns.description.as_deref().unwrap_or_default()
    );
    list_records(&mut text, &contract.returns, 2);
    if kind == "tool" {
        let _ = write!(text, "\n\ngate: {}, tag: {}", plain(&json["gate"]), plain(&json["tag"]));
    } else if let Some(fields) = json.as_object_mut() {
        fields.shift_remove("gate");
    }
    Doc {
        name: contract.name.clone(),
        kind,
        json,
        text: text.lines().map(str::trim_end).collect::<Vec<_>>().join("\n"),
    }
}

fn list_fields(text: &mut String, fields: &[Parameter], depth: usize) {
    for field in fields {
        let _ = write!(
            text,
            "\n{}{}  {}",
            "  ".repeat(depth),
            typed(field),
            field.meaning().unwrap_or_default().replace('\n', " ")
        );
        list_records(text, &field.shape, depth + 1);
    }
}

fn list_records(text: &mut String, shape: &TypeInfo, depth: usize) {
    list_fields(text, shape.fields.as_deref().unwrap_or_default(), depth);
    shape.arguments.iter().for_each(|inner| list_records(text, inner, depth));
}
