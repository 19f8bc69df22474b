//! Refuses a function of the user's that a shipped module would call in place of a built-in one.
//!
//! Rhai looks for a function in every script that is running, so a `fn filter(rows)` would also answer the
//! `items.filter(…)` of each module that its script calls.

use std::collections::{HashMap, HashSet};

use rhai::AST;

use rhagent_core::script::analysis::{Call, Outline};
use rhagent_core::script::sources::{bare_engine, line_of};
use rhagent_core::{Error, ErrorKind, Result, shipped};

pub fn check(ast: &AST, text: &str) -> Result<()> {
    let modules = shipped_imports(text);
    let uses = |code: &str, name: &str| code.contains(&format!("{name}(")) && !code.contains(&format!("fn {name}("));
    // The texts rule out nearly every script, with nothing compiled.
    if !ast.iter_functions().any(|it| modules.values().any(|code| uses(code, it.name))) {
        return Ok(());
    }
    let (own, mut outlines, mut seen) = (Outline::of(ast), HashMap::new(), HashSet::new());
    let mut unread: Vec<_> =
        own.functions().flat_map(|it| own.calls_from(it)).filter_map(|it| target(&own, it)).collect();
    while let Some((module, function)) = unread.pop() {
        let Some(code) = modules.get(&*module).filter(|_| seen.insert((module.clone(), function.clone()))) else {
            continue;
        };
        let outline = outlines
            .entry(module.clone())
            .or_insert_with(|| Outline::of(&bare_engine().compile(code).unwrap_or_default()));
        for call in outline.calls_from(&function) {
            unread.extend(target(outline, call));
            let name = call.name.as_str();
            let mut rivals = ast.iter_functions().filter(|it| it.name == name && it.this_type.is_none());
            if call.module.is_none() && !outline.defines(name) && rivals.any(|it| it.params.len() == call.arity) {
                let cause = format!("this `{name}` would take the place of the built-in one that \"{module}\" calls");
                let fault = Error::new(ErrorKind::Script, cause).in_file(ast.source().unwrap_or_default());
                return Err(fault.at_line(line_of(text, name)).quoting(text).help("give it another name"));
            }
        }
    }
    Ok(())
}

/// The module and the function of a call such as `flow::retry(…)`.
fn target(outline: &Outline, call: &Call) -> Option<(String, String)> {
    let (_, module) = outline.imports.iter().find(|(alias, _)| call.module.as_ref() == Some(alias))?;
    Some((module.clone(), call.name.clone()))
}

/// The text of each shipped module that `text` imports, directly or not.
fn shipped_imports(text: &str) -> HashMap<&str, &'static str> {
    let (mut found, mut unread) = (HashMap::new(), vec![text]);
    while let Some(text) = unread.pop() {
        for name in text.split("import \"").skip(1).filter_map(|rest| rest.split('"').next()) {
            let code = shipped::text(&format!("{}.rhai", name.trim_start_matches("builtin/")));
            unread.extend(code.filter(|code| found.insert(name, *code).is_none()));
        }
    }
    found
}
