//! Remedies for the mistakes that people make when they come to Rhai from another language.

use rhai::EvalAltResult;

use rhagent_core::nearest;
use rhagent_core::script::Package;
use rhagent_core::script::sources::Hints;

pub const HINTS: Hints =
    Hints { for_line: |line, column| for_reserved_word(line, column).or(for_syntax(line).map(Into::into)), for_error };

/// For a line that does not compile.
fn for_syntax(line: &str) -> Option<&'static str> {
    const HABITS: [(&str, &str); 7] = [
        (r"'[^']{2,}'", "text goes in double quotes; single ones hold one character"),
        (r"^\s*(function|def)\s", "a function starts with `fn`"),
        (r#"(^|[^#$])\{\s*"?\w+"?\s*:[^:]"#, "a map is written `#{ name: value }`"),
        (r"\)\s*=>|\blambda\b", "a closure is written `|value| ...`"),
        (r"\b(null|None|nil|undefined)\b", "no value is written `()`"),
        (r"\s(and|or|not)\s", "write `&&`, `||` and `!`"),
        (r"^\s*#[^{!]", "a comment starts with `//`"),
    ];
    let shows = |habit: &str| regex::Regex::new(habit).is_ok_and(|habit| habit.is_match(line));
    HABITS.into_iter().find(|(habit, _)| shows(habit)).map(|(_, remedy)| remedy)
}

/// For a line that does not compile at `column`, if a word of Rhai's own stands there as a map's key or a property.
fn for_reserved_word(line: &str, column: usize) -> Option<String> {
    let (before, rest) = line.split_at(line.char_indices().nth(column.checked_sub(1)?)?.0);
    let after = rest.trim_start_matches(|c: char| c.is_alphanumeric() || c == '_');
    let word = &rest[..rest.len() - after.len()];
    if !word.starts_with(char::is_alphabetic) || rhai::Engine::new_raw().compile(format!("let {word};")).is_ok() {
        return None;
    }
    let quoted = match before.ends_with('.') {
        true => format!("`map[\"{word}\"]`"),
        false => after.trim_start().starts_with(':').then(|| format!("`#{{ \"{word}\": … }}`"))?,
    };
    Some(format!("`{word}` is a word of Rhai's own, so quote it: {quoted}"))
}

/// For an error while running. `text` is the script in which it arose, and `shipped` the one that it overrides.
fn for_error(
    error: &EvalAltResult,
    text: &str,
    packages: &[&Package],
    shipped: Option<(&str, &str)>,
) -> Option<String> {
    let import = shipped.map(|(name, _)| format!("`import \"builtin/{name}\" as base;`"));
    match error {
        EvalAltResult::ErrorFunctionNotFound(call, _) => {
            let (name, types) = call.split_once(" (").unwrap_or((call, ""));
            if shipped.is_some_and(|(_, original)| original.contains(&format!("\nfn {name}("))) {
                return Some(format!("reach the shipped one as `base::{name}`, after {}", import?));
            }
            if types.starts_with("()") {
                return Some("the value is `()`, as a map's missing property is; `?? \"\"` gives a default".into());
            }
            if name == "exec" && types.starts_with("&str") {
                return Some(r#"give an array, as `["git", "status"]`, or for a shell `["sh", "-c", line]`"#.into());
            }
            for_function(name, packages)
        }
        EvalAltResult::ErrorDataRace(..) => Some(
            "in `x.items.map(|it| x.name)`, the closure cannot use `x`; first write `let items = x.items;`".into(),
        ),
        EvalAltResult::ErrorModuleNotFound(alias, _) if alias == "base" => Some(format!("begin with {}", import?)),
        EvalAltResult::ErrorVariableNotFound(name, _) => {
            let is_declared = |line: &str| ["let", "const"].iter().any(|it| line.starts_with(&format!("{it} {name} ")));
            text.lines().any(is_declared).then(|| for_top_level(name))
        }
        EvalAltResult::ErrorDotExpr(said, _) if said.contains("'Request'") => {
            Some("a request has tool, args, gate, tag, agent, mode, interactive, read_only, path and blocked, and effects, subagent, root, cwd, usage and cost".into())
        }
        EvalAltResult::ErrorDotExpr(said, _) if said.contains("No writable property") => {
            Some("`rhagent doc` with the hook's name says what it may set".into())
        }
        _ => None,
    }
}

/// For a variable of the top level that a function uses.
pub fn for_top_level(name: &str) -> String {
    format!("a function sees only its parameters; make it a `const`, and write `global::{name}`")
}

/// For a function that is not found.
pub fn for_function(name: &str, packages: &[&Package]) -> Option<String> {
    if let Some(package) = packages.iter().find(|package| package.names().any(|native| native == name)) {
        return Some(format!("`{name}` is available {}; `rhagent doc {name}` shows how it is called", package.place()));
    }
    if name.contains(char::is_uppercase) && name.starts_with(char::is_lowercase) {
        let words = name.chars().map(|c| if c.is_uppercase() { format!("_{}", c.to_lowercase()) } else { c.into() });
        return Some(format!("did you mean `{}`?", words.collect::<String>()));
    }
    nearest(name, packages.iter().flat_map(|package| package.names())).map(|near| format!("did you mean `{near}`?"))
}
