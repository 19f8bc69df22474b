//! Finds what an extension defines to no effect, and what it would be refused only when the screen is drawn.

use rhagent_core::script::Library;
use rhagent_core::script::analysis::Outline;
use rhagent_core::script::comment::mark;
use rhagent_core::script::extension::is_tool;
use rhagent_core::script::overrides::{Function, functions_of};
use rhagent_core::script::sources::line_of;
use rhagent_core::{Error, shipped};
use rhai::AST;

/// The marks that give a function a role.
const ROLES: [&str; 4] = ["tool", "replaces", "interactive", "events"];
const SIGNATURES: [(&str, &str); 4] =
    [("key_bindings", "repl"), ("tokens_to_keep", "context"), ("render_", "repl, call"), ("provider_", "request")];
const NOT_WHILE_DRAWING: [&str; 4] = ["http", "stop_background", "wake", "with_process"];

pub fn faults(library: &Library, ast: &AST) -> Vec<Error> {
    let source = ast.source().unwrap_or_default();
    let (text, outline) = (library.sources.text_of(source).unwrap_or_default(), Outline::of(ast));
    let mut faults = Vec::new();
    for function in functions_of(ast) {
        let name = function.name.as_str();
        let is_unused = text.matches(&format!("{name}(")).count() == 1 && !is_tool(&function);
        let fault = of_marks(&function).or_else(|| is_unused.then(|| of_unused(&function)).flatten());
        faults.extend(fault.map(|fault| library.sources.blame(fault, ast, name)));
        let draws = ["status_line", "key_bindings"].contains(&name) || (name.starts_with("render_") && is_unused);
        for call in outline.calls_from(name).filter(|it| draws && !it.is_method && !outline.defines(&it.name)) {
            if NOT_WHILE_DRAWING.contains(&&*call.name) || (call.name == "background" && call.arity == 2) {
                let fault = Error::config(format!("`{}` cannot be used in `{name}`", call.name));
                faults.push(library.sources.place(
                    fault.help("use it in a hook, and store the result"),
                    source,
                    call.line,
                ));
            }
        }
    }
    faults
}

fn of_marks(function: &Function) -> Option<Error> {
    for word in function.comment.lines().filter_map(|line| line.strip_prefix('@')?.split_whitespace().next()) {
        let is_near = |role: &&str| *role != word && strsim::damerau_levenshtein(&word.to_lowercase(), role) <= 1;
        if let Some(role) = ROLES.into_iter().find(is_near) {
            return Some(Error::config(format!("`@{word}` has no effect")).help(format!("did you mean `@{role}`?")));
        }
    }
    let of_tools = ["gate", "tag", "interactive", "runs"].into_iter().find(|it| mark(function, it).is_some());
    let misplaced = of_tools.filter(|_| !is_tool(function)).map(|word| (word, "a function with `@tool`"));
    let of_listener =
        mark(function, "events").filter(|_| function.name != "on_event").map(|_| ("events", "`on_event`"));
    misplaced.or(of_listener).map(|(word, place)| Error::config(format!("`@{word}` has an effect only on {place}")))
}

/// For a public function that its own file never calls.
fn of_unused(Function { name, params, .. }: &Function) -> Option<Error> {
    let never = || Error::config(format!("`{name}` would never be called as it stands"));
    let fits = |start: &str| if start.ends_with('_') { name.starts_with(start) } else { name == start };
    if let Some((_, wanted)) = SIGNATURES.into_iter().find(|(start, _)| fits(start)) {
        return (params.len() != wanted.split(',').count())
            .then(|| never().help(format!("write `fn {name}({wanted})`")));
    }
    let has_it = |script: &&str| shipped::text(&format!("{script}.rhai")).is_some_and(|it| line_of(it, name).is_some());
    let is_special = name.starts_with("on_") || name.starts_with("cmd_") || name.starts_with("mode_");
    let script = ["repl", "context", "roster"].into_iter().filter(|_| !is_special).find(has_it)?;
    Some(never().help(format!("it overrides the shipped one only in the home's scripts/{script}.rhai")))
}
