//! `list_files` and `search`. Both run in process and honour `.gitignore`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use grep_searcher::{BinaryDetection, SearcherBuilder, sinks};
use ignore::{DirEntry, WalkBuilder, WalkState};
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::environment::absolute;
use super::{Environment, FunctionTool, builtin};
use crate::types::text::shorten;
use crate::types::{Error, Output, Result, ToolContext};

/// Past this many, more entries or matches help nobody, and the search stops.
const MOST_FOUND: usize = 100_000;
const LONGEST_LINE: usize = 400;

#[derive(Deserialize, JsonSchema)]
struct ListArgs {
    path: Option<String>,
    /// Levels to descend: 2, or all with a glob.
    depth: Option<usize>,
    /// Such as *.rs or src/**/*.py.
    glob: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
struct SearchArgs {
    /// A regular expression; (?i) ignores case.
    pattern: String,
    path: Option<String>,
    glob: Option<String>,
}

pub fn list_tool(environment: Arc<Environment>) -> FunctionTool {
    let run =
        move |args: ListArgs, context| environment.clone().blocking(context, move |_, context| list(&args, context));
    builtin("list_files", "List files and folders, except those that git ignores.", run).free()
}

pub fn search_tool(environment: Arc<Environment>) -> FunctionTool {
    let run = move |args: SearchArgs, context| {
        environment.clone().blocking(context, move |it, context| search(it, &args, context))
    };
    builtin("search", "Search file contents. Gives path:line:text for each match.", run).free()
}

/// A walk below one folder, and the glob that its files must match.
struct Scope {
    start: PathBuf,
    cwd: PathBuf,
    glob: Option<globset::GlobMatcher>,
}

impl Scope {
    fn new(start: PathBuf, cwd: &Path, glob: Option<&str>) -> Result<Self> {
        if !start.exists() {
            return Err(Error::failed(format!(
                "no such file or folder: {}",
                start.strip_prefix(cwd).unwrap_or(&start).display()
            )));
        }
        let compile = |glob: &str| {
            let built = globset::GlobBuilder::new(glob.trim_start_matches("./")).literal_separator(true).build();
            built.map(|glob| glob.compile_matcher()).map_err(|error| Error::failed(format!("bad `glob`: {error}")))
        };
        Ok(Self { start, cwd: cwd.to_owned(), glob: glob.filter(|glob| !glob.is_empty()).map(compile).transpose()? })
    }

    fn of(context: &ToolContext, path: Option<&str>, glob: Option<&str>) -> Result<Self> {
        Self::new(
            absolute(context.caller.place(), path.unwrap_or_default()).components().collect(),
            context.cwd(),
            glob,
        )
    }

    fn walk(&self) -> WalkBuilder {
        let mut walk = WalkBuilder::new(&self.start);
        walk.hidden(false).require_git(false).filter_entry(|entry| entry.file_name() != ".git");
        walk
    }

    fn matches(&self, entry: &DirEntry) -> bool {
        self.glob.as_ref().is_none_or(|glob| {
            let mut relative =
                [&self.start, &self.cwd].into_iter().filter_map(|base| entry.path().strip_prefix(base).ok());
            glob.is_match(entry.file_name()) || relative.any(|path| glob.is_match(path)) || glob.is_match(entry.path())
        })
    }

    fn shown(&self, entry: &DirEntry) -> String {
        entry.path().strip_prefix(&self.cwd).unwrap_or(entry.path()).to_string_lossy().into()
    }
}

/// The files that match `glob` and that git does not ignore, in order. Paths are relative if the glob is.
pub fn files_matching(cwd: &Path, glob: &str) -> Result<impl Iterator<Item = String> + Send + use<>> {
    let fixed = &glob[..glob.find(['*', '?', '[', '{']).unwrap_or(glob.len())];
    let folder = &fixed[..fixed.rfind('/').map_or(0, |slash| slash + 1)];
    let start: PathBuf = cwd.join(folder).components().collect();
    let scope = start.exists().then(|| Scope::new(start, cwd, Some(&glob[folder.len()..]))).transpose()?;
    let depth = (!glob.contains("**")).then(|| glob[folder.len()..].matches('/').count() + 1);
    Ok(scope.into_iter().flat_map(move |scope| {
        let entries = scope.walk().max_depth(depth).sort_by_file_name(Ord::cmp).build().flatten();
        entries.filter_map(move |entry| (scope.matches(&entry) && entry.path().is_file()).then(|| scope.shown(&entry)))
    }))
}

fn list(args: &ListArgs, context: &ToolContext) -> Result<Output> {
    let scope = Scope::of(context, args.path.as_deref(), args.glob.as_deref())?;
    let depth = args.depth.map(|depth| depth.max(1)).or(scope.glob.is_none().then_some(2));
    let is_folder = |entry: &DirEntry| entry.file_type().is_some_and(|kind| kind.is_dir());
    let entries = scope.walk().max_depth(depth).sort_by_file_name(Ord::cmp).build().flatten();
    let names: Vec<String> = entries
        .take_while(|_| !context.cancel.is_cancelled())
        .filter(|entry| scope.matches(entry) && !(is_folder(entry) && entry.depth() == 0))
        .map(|entry| scope.shown(&entry) + if is_folder(&entry) { "/" } else { "" })
        .take(MOST_FOUND)
        .collect();
    Ok(Output::with_value(summed_up(names.clone(), "[no files]"), names))
}

fn search(environment: &Environment, args: &SearchArgs, context: &ToolContext) -> Result<Output> {
    let scope = Scope::of(context, args.path.as_deref(), args.glob.as_deref())?;
    if !scope.start.is_dir() {
        environment.open(&scope.start, args.path.as_deref().unwrap_or_default())?;
    }
    let matcher = grep_regex::RegexMatcherBuilder::new().multi_line(true).crlf(true).build(&args.pattern);
    let matcher = matcher.map_err(|error| Error::failed(format!("bad `pattern`: {error}")))?;
    let (hidden, found) = (environment.hidden(), Mutex::new(BTreeMap::new()));
    scope.walk().build_parallel().run(|| {
        let mut searcher = SearcherBuilder::new()
            .binary_detection(BinaryDetection::quit(0))
            .line_terminator(grep_matcher::LineTerminator::crlf())
            .heap_limit(Some(64 << 20))
            .build();
        let (scope, matcher, hidden, found) = (&scope, matcher.clone(), &hidden, &found);
        Box::new(move |entry| {
            let is_wanted =
                |entry: &DirEntry| entry.file_type().is_some_and(|kind| kind.is_file()) && scope.matches(entry);
            let Some(entry) = entry.ok().filter(is_wanted) else { return WalkState::Continue };
            let mut is_open_to_agents = None;
            let mut room_left = true;
            let on_match = sinks::Lossy(|line, text| {
                // Checked at the first match, so that files with none cost no extra call.
                let check = || entry.path().metadata().is_ok_and(|it| !hidden.covers(entry.path(), &it));
                if !*is_open_to_agents.get_or_insert_with(check) {
                    return Ok(false);
                }
                // Masked before it is shortened, which could leave half a key.
                let text = shorten(&environment.config.keys.mask(text.trim_end()), LONGEST_LINE);
                let mut found = found.lock();
                found.insert((scope.shown(&entry), line), text);
                room_left = found.len() < MOST_FOUND;
                Ok(room_left)
            });
            // A file that cannot be read has no matches.
            let _ = searcher.search_path(&matcher, entry.path(), on_match);
            if room_left && !context.cancel.is_cancelled() { WalkState::Continue } else { WalkState::Quit }
        })
    });
    let found = found.into_inner();
    let lines = found.iter().map(|((path, line), text)| format!("{path}:{line}:{text}")).collect();
    let rows: Value =
        found.iter().map(|((path, line), text)| json!({ "path": path, "line": line, "text": text })).collect();
    Ok(Output::with_value(summed_up(lines, "[no matches]"), rows))
}

fn summed_up(mut lines: Vec<String>, if_none: &str) -> String {
    match lines.len() {
        0 => lines.push(if_none.into()),
        MOST_FOUND.. => lines.push(format!("[stopped at {MOST_FOUND}; narrow the path or the glob]")),
        _ => {}
    }
    lines.join("\n")
}
