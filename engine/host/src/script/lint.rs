//! Checks a script's names against what it will have when it runs, which depends on what kind of script it is.

use rhagent_core::script::comment::contract_of;
use rhagent_core::script::extension::{check_signatures, is_tool};
use rhagent_core::script::natives::as_object;
use rhagent_core::script::overrides::{Script, functions_of};
use rhagent_core::script::{Invocation, Level, Library};
use rhagent_core::{Error, Result};
use rhai::AST;

use super::names::{undefined_functions, undefined_variables};

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// The policy, the roster or the wording of prompts.
    Policy,
    Tools,
    Extension,
    /// A script that the user runs, or one of the REPL's.
    Live,
}

/// Each undefined name. `is_object` says whether a name is that of an object whose methods are tools.
pub fn undefined_names(library: &Library, ast: &AST, kind: Kind, is_object: &dyn Fn(&str) -> bool) -> Vec<Error> {
    let functions = functions_of(ast);
    let level_of = |function: &str| match kind {
        Kind::Policy => Some(Level::Decisions),
        Kind::Tools => Some(Level::Programs),
        Kind::Extension if function == "on_tool" || function.starts_with("mode_") => Some(Level::Decisions),
        Kind::Extension if function == "tokens_to_keep" => Some(Level::Decisions),
        Kind::Extension if function.starts_with("provider_") => Some(Level::Programs),
        Kind::Extension if function.starts_with("on_") => Some(Level::Agents),
        Kind::Extension if functions.iter().any(|it| it.name == function && is_tool(it)) => Some(Level::Programs),
        Kind::Extension | Kind::Live => None,
    };
    let variables = undefined_variables(library, ast).into_iter().filter(|(name, _)| !is_object(name));
    undefined_functions(library, ast, &level_of).into_iter().chain(variables.map(|(_, fault)| fault)).collect()
}

/// What is wrong with the text of an extension that has not been saved.
pub fn faults_of_draft(library: &Library, code: &str) -> Vec<Error> {
    let loaded = library.compile("extension", code).and_then(|ast| {
        Script::new(&library.sources, "extensions/draft", None, Some(ast.clone()))?;
        check_signatures(library, &ast).map(|()| ast)
    });
    let ast = match loaded {
        Ok(ast) => ast,
        Err(fault) => return vec![fault],
    };
    let tools = functions_of(&ast).into_iter().filter(is_tool);
    let of_tools = tools.filter_map(|it| Some(library.sources.blame(contract_of(&it, true).err()?, &ast, &it.name)));
    let of_names = undefined_names(library, &ast, Kind::Extension, &|_| false);
    of_tools.chain(of_names).chain(super::idle::faults(library, &ast)).collect()
}

/// Fails on the first undefined name of a script that is about to run, so that it is not found after a paid run.
pub fn check_names(invocation: &Invocation, ast: &AST) -> Result<()> {
    // Asked only of names that are otherwise unknown, so a sound script starts no Python for this.
    let is_object = |name: &str| !matches!(as_object(invocation, name), Ok(None));
    undefined_names(&invocation.library, ast, Kind::Live, &is_object).into_iter().next().map_or(Ok(()), Err)
}
