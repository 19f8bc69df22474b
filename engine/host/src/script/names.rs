//! Finds the names that a script uses and nothing defines, before it runs.

use std::collections::HashSet;
use std::sync::LazyLock;

use rhagent_core::script::analysis::Outline;
use rhagent_core::script::analysis::STORE_NAMES;
use rhagent_core::script::sources::bare_engine;
use rhagent_core::script::{Level, Library, names_in, rhai_functions};
use rhagent_core::{Error, nearest};
use rhai::{AST, ParseErrorType, Scope};

use super::hints;

fn is_rhais_own(name: &str) -> bool {
    const KEYWORDS: [&str; 10] =
        ["Fn", "call", "curry", "debug", "eval", "is_def_fn", "is_def_var", "is_shared", "print", "type_of"];
    static NAMES: LazyLock<HashSet<String>> = LazyLock::new(|| names_in(&[rhai_functions()]));
    // Rhai's `sleep` is replaced by ours, where a script may wait.
    !name.starts_with(char::is_alphabetic) || KEYWORDS.contains(&name) || (NAMES.contains(name) && name != "sleep")
}

/// The calls that would not be found. `level_of` says how much each function has when it is called from outside.
pub fn undefined_functions(library: &Library, ast: &AST, level_of: &dyn Fn(&str) -> Option<Level>) -> Vec<Error> {
    let (outline, source) = (Outline::of(ast), ast.source().unwrap_or_default());
    if library.sources.text_of(source).is_some_and(|text| text.contains("is_def_fn")) {
        return Vec::new();
    }
    let (of_program, mut found) = (names_in(&library.functions), Vec::new());
    for function in outline.functions() {
        let packages = || library.packages.iter().filter(|it| level_of(function).is_none_or(|level| it.level <= level));
        let has = |name: &str| packages().any(|package| package.names().any(|it| it == name));
        for call in outline.calls_from(function).filter(|call| !call.is_method && !call.is_tried) {
            let name = call.name.as_str();
            let fault = match &call.module {
                Some(alias) => {
                    let paths: HashSet<&String> =
                        outline.imports.iter().filter(|it| it.0 == *alias).map(|it| &it.1).collect();
                    let Some(path) = paths.iter().next().filter(|_| paths.len() == 1) else { continue };
                    let Ok(functions) = library.script(path).map(|script| script.functions()) else { continue };
                    if functions.iter().any(|it| it.name == name) {
                        continue;
                    }
                    Error::unknown(
                        &format!("function of \"{path}\":"),
                        name,
                        functions.iter().map(|it| it.name.as_str()),
                    )
                }
                None if outline.defines(name) || has(name) || of_program.contains(name) || is_rhais_own(name) => {
                    continue;
                }
                None => {
                    let is_native = library.packages.iter().any(|package| package.names().any(|it| it == name));
                    let own = nearest(name, outline.functions())
                        .filter(|_| !is_native)
                        .map(|it| format!("did you mean `{it}`?"));
                    let cause = if is_native {
                        format!("`{name}` cannot be used here")
                    } else {
                        format!("Function not found: {name}")
                    };
                    own.or_else(|| hints::for_function(name, &library.packages))
                        .into_iter()
                        .fold(Error::config(cause), Error::help)
                }
            };
            found.push((call.line, name, fault));
        }
    }
    found.sort_by_key(|(line, name, _)| (*line, *name));
    found.dedup_by_key(|(line, name, _)| (*line, *name));
    found.into_iter().map(|(line, _, fault)| library.sources.place(fault, source, line)).collect()
}

/// The variables that are declared nowhere, each with its fault. The caller knows which are tools' objects.
pub fn undefined_variables(library: &Library, ast: &AST) -> Vec<(String, Error)> {
    const MAX_SOUGHT: usize = 50;
    let source = ast.source().unwrap_or_default();
    let text = library.sources.text_of(source).unwrap_or_default();
    let (mut engine, mut known, mut found) = (bare_engine(), Scope::new(), Vec::new());
    engine.set_strict_variables(true).set_optimization_level(rhai::OptimizationLevel::None);
    // A function that is called as `f!()` sees its caller's variables, and a function's name is a value too.
    let shares_scope = |_: &&str| text.contains("!(");
    let declared = text.lines().filter_map(|line| line.strip_prefix("let ").or(line.strip_prefix("const ")));
    let declared = declared.filter_map(|rest| rest.split(|c: char| !c.is_alphanumeric() && c != '_').next());
    let declared: Vec<&str> = declared.collect();
    for name in
        declared.iter().copied().filter(shares_scope).chain(STORE_NAMES).chain(ast.iter_functions().map(|it| it.name))
    {
        known.push(name, ());
    }
    let uncommented = text.strip_prefix("#!").map_or_else(|| text.to_string(), |rest| format!("// {rest}"));
    let is_guarded = |line: Option<usize>| {
        text.contains("is_def_var") || line.and_then(|at| text.lines().nth(at - 1)).is_some_and(|it| it.contains("try"))
    };
    for _ in 0..MAX_SOUGHT {
        let Err(error) = engine.compile_with_scope(&known, &uncommented) else { break };
        match &*error.0 {
            ParseErrorType::VariableUndefined(name) => {
                let fault = Error::config(format!("Variable not found: {name}"));
                let words = text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| word != name);
                let remedy = if declared.contains(&name.as_str()) {
                    Some(hints::for_top_level(name))
                } else {
                    nearest(name, words).map(|near| format!("did you mean `{near}`?"))
                };
                let fault = remedy.into_iter().fold(fault, Error::help);
                if !is_guarded(error.1.line()) {
                    found.push((name.clone(), library.sources.place(fault, source, error.1.line())));
                }
                known.push(name.clone(), ());
            }
            // An import may come after the function that uses it.
            ParseErrorType::ModuleUndefined(alias) => {
                if !text.contains(&format!("as {alias}")) {
                    let fault = Error::config(format!("Module not found: {alias}"))
                        .help(format!("import it first: `import \"…\" as {alias};`"));
                    found.push((format!("{alias}::"), library.sources.place(fault, source, error.1.line())));
                }
                engine.register_static_module(alias, rhai::Module::new().into());
            }
            _ => break,
        }
    }
    found
}
