//! `list_files`, and what it shares with `search`: where to look, and how much of a long answer to show.

use std::sync::Arc;

use rhagent_core::{FunctionTool, Output, Result, ToolContext, TypeInfo, builtin};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::Environment;
use crate::confine::as_commands_see_it;
use crate::excerpt::Focus;
use crate::paths::{absolute, working_directory};
use crate::walk::{MAX_FOUND, Scope, is_folder};

#[derive(Deserialize, JsonSchema)]
struct Args {
    path: Option<String>,
    /// Default 2; unlimited with a glob.
    depth: Option<usize>,
    /// Such as src/**/*.py.
    glob: Option<String>,
    /// Include what git ignores.
    ignored: Option<bool>,
}

pub fn tool(environment: Arc<Environment>) -> FunctionTool {
    let run =
        move |args: Args, context| environment.clone().blocking(context, move |it, context| list(it, &args, context));
    let paths = TypeInfo::list_of(TypeInfo::scalar("str")).meaning("The paths in order. A folder's ends with a slash.");
    builtin("list_files", "List files and folders.", run).free().returns(paths).with_effects(crate::paths::reading)
}

fn list(environment: &Environment, args: &Args, context: &ToolContext) -> Result<Output> {
    let scope = scope(environment, context, args.path.as_deref(), args.glob.as_deref(), args.ignored)?;
    let depth = args.depth.map(|depth| depth.max(1)).or((!scope.has_glob()).then_some(2));
    let entries = scope.walk().max_depth(depth).sort_by_file_name(Ord::cmp).build();
    let names: Vec<String> = entries
        .take_while(|_| !context.cancel.is_cancelled())
        .filter_map(|entry| scope.readable(entry))
        .filter(|entry| scope.matches(entry.path()) && !(is_folder(entry) && entry.depth() == 0))
        .map(|entry| scope.shown(entry.path()) + if is_folder(&entry) { "/" } else { "" })
        .take(MAX_FOUND)
        .collect();
    let mut output = first_of(environment, context, &names.join("\n"), || format!("{} entries in all", names.len()));
    match names.len() {
        0 => output.note("no files"),
        MAX_FOUND => output.note(&format!("stopped at {MAX_FOUND}; narrow the path or the glob")),
        _ => {}
    }
    scope.note_skipped(&mut output, if names.is_empty() { depth } else { Some(1) });
    Ok(Output { value: Some(names.into()), ..output })
}

/// The scope that a call's `path`, `glob` and `ignored` describe.
pub fn scope(
    environment: &Environment,
    context: &ToolContext,
    path: Option<&str>,
    glob: Option<&str>,
    ignored: Option<bool>,
) -> Result<Scope> {
    let (place, shown) = (context.caller.place(), path.unwrap_or_default());
    let start = absolute(place, shown);
    environment.check_readable(&place.root, &start, shown)?;
    let start = as_commands_see_it(context, start);
    if start.try_exists().is_ok_and(|exists| !exists) {
        return Err(environment.missing("file or folder", &start, shown));
    }
    Scope::new(&start, working_directory(place), glob, ignored == Some(true))
}

/// A listing, or the start of a long one and its `total`. Narrowing the call serves a model better than reading on.
pub fn first_of(environment: &Environment, context: &ToolContext, text: &str, total: impl Fn() -> String) -> Output {
    let share = |parts| environment.result_size().divided_by(if context.by_model { parts } else { 1 });
    let (limit, shown) = (share(3), share(10));
    let mut output = Output::from(environment.abridge(text, limit, shown, Focus::Start));
    if !limit.holds(text) {
        output.note(&total());
    }
    output
}
