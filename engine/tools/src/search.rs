//! `search`: finds a pattern in files, in process, and says which files it passed over.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use grep_matcher::Matcher;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};
use ignore::{DirEntry, WalkState};
use parking_lot::Mutex;
use rhagent_config::{Keys, PathRules};
use rhagent_core::text::{counted, decode_piece, shorten};
use rhagent_core::{Error, FunctionTool, Output, Result, ToolContext, TypeInfo, builtin};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::environment::Hidden;
use crate::walk::{MAX_FOUND, Scope};
use crate::{Environment, list};

const LONGEST_LINE: usize = 400;
const MAX_CONTEXT: usize = 200;

#[derive(Deserialize, JsonSchema)]
struct Args {
    pattern: String,
    path: Option<String>,
    glob: Option<String>,
    /// Lines around each match.
    context: Option<usize>,
    #[serde(default)]
    #[schemars(with = "Form")]
    output: Option<Form>,
    literal: Option<bool>,
    ignore_case: Option<bool>,
    ignored: Option<bool>,
    /// The most matching lines, or files, to give.
    limit: Option<usize>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Form {
    Content,
    Files,
    Count,
}

pub fn tool(environment: Arc<Environment>) -> FunctionTool {
    let run =
        move |args: Args, context| environment.clone().blocking(context, move |it, context| search(it, &args, context));
    let path = ("path", "str", "The file, relative to the working directory when inside it.");
    let line = [
        path,
        ("line", "int", "Its number, from 1."),
        ("text", "str", "The line, or about 400 characters around the match."),
        ("context", "bool?", "True for a line that is only near a match."),
    ];
    let count = TypeInfo::record("Count", &[path, ("count", "int", "How many of its lines match.")]);
    let forms = [TypeInfo::record("Line", &line), TypeInfo::scalar("str"), count].map(TypeInfo::list_of);
    let rows = TypeInfo::one_of(forms.into()).meaning("Lines; paths with `output` files; counts with `output` count.");
    builtin("search", "Search files for a regex. Gives line:text under each path.", run)
        .free()
        .unlist("limit")
        .returns(rows)
        .with_effects(crate::paths::reading)
}

struct Line {
    number: u64,
    text: String,
    is_match: bool,
}

/// What was found in one file.
#[derive(Default)]
struct Found {
    count: usize,
    lines: Vec<Line>,
}

struct Search<'a> {
    scope: Scope,
    form: Form,
    keys: &'a Keys,
    hidden: Hidden,
    /// Why a rule keeps a file out of the search.
    withheld: &'a (dyn Fn(&Path) -> Option<&'static str> + Sync),
    found: Mutex<BTreeMap<String, Found>>,
    /// How many lines or files are held in `found`.
    held: AtomicUsize,
}

fn search(environment: &Environment, args: &Args, context: &ToolContext) -> Result<Output> {
    let scope = list::scope(environment, context, args.path.as_deref(), args.glob.as_deref(), args.ignored)?;
    let is_one_file = !scope.start.is_dir();
    if is_one_file {
        environment.open(&context.caller.place().root, &scope.start, args.path.as_deref().unwrap_or_default())?;
    }
    let (matcher, form) = (matcher(args)?, args.output.unwrap_or(Form::Content));
    let around = args.context.filter(|_| form == Form::Content).unwrap_or(0).min(MAX_CONTEXT);
    let (keys, hidden) = (&environment.config.keys, environment.hidden());
    let (root, rules) = (&context.caller.place().root, &environment.config.deny_read);
    // The gate has asked only about the rules that cover the path which was given.
    let asking = environment.config.settings.permissions.rules.ask.iter().filter(|rule| rule.kind == "read");
    let asking = asking.filter_map(|rule| PathRules::new(std::slice::from_ref(&rule.pattern), root).ok());
    let unasked: Vec<PathRules> = asking.filter(|rule| !rule.covers(&scope.start, root)).collect();
    let withheld = &|path: &Path| {
        if rules.covers(path, root) {
            return Some("hidden by deny_read");
        }
        unasked.iter().any(|rule| rule.covers(path, root)).then_some("need the user's approval (give one as path)")
    };
    let search = Search { scope, form, keys, hidden, withheld, found: Mutex::default(), held: 0.into() };
    search.scope.walk().build_parallel().run(|| {
        let mut searcher = SearcherBuilder::new()
            .binary_detection(BinaryDetection::quit(0))
            .line_terminator(grep_matcher::LineTerminator::crlf())
            .heap_limit(Some(64 << 20))
            .before_context(around)
            .after_context(around)
            .build();
        let (search, matcher) = (&search, matcher.clone());
        Box::new(move |entry| {
            search.scope.readable(entry).inspect(|entry| search.visit(entry, &mut searcher, &matcher));
            if search.has_room() && !context.cancel.is_cancelled() { WalkState::Continue } else { WalkState::Quit }
        })
    });

    let mut found = std::mem::take(&mut *search.found.lock());
    let (files, matches) = (found.len(), found.values().map(|it| it.count).sum::<usize>());
    let total = || match form {
        Form::Files => format!("{} in all", counted(files, "file")),
        _ => format!("{} in all, in {}", counted(matches, "matching line"), counted(files, "file")),
    };
    let is_limited = args.limit.is_some_and(|limit| limit > 0 && keep_first(&mut found, limit, form, around));
    // The path of a saved result is long, and a model that named one file knows which it was.
    let text = render(&found, form, around > 0, !(is_one_file && context.by_model));
    let mut output = list::first_of(environment, context, text.trim_end_matches('\n'), total);
    if files == 0 {
        output.note("no matches");
    } else if !search.has_room() {
        output.note(&format!("stopped at {MAX_FOUND}; narrow the path or the glob"));
    } else if is_limited {
        output.note(&format!("stopped at `limit`; {}", total()));
    }
    search.scope.note_skipped(&mut output, (files > 0).then_some(1));
    Ok(Output { value: Some(rows(&found, form)), ..output })
}

fn matcher(args: &Args) -> Result<RegexMatcher> {
    let mut builder = RegexMatcherBuilder::new();
    builder.multi_line(true).crlf(true);
    builder.fixed_strings(args.literal == Some(true)).case_insensitive(args.ignore_case == Some(true));
    builder.build(&args.pattern).map_err(|error| {
        Error::failed(format!("bad `pattern`: {error}\nIt matches within one line. For plain text, set literal."))
    })
}

impl Search<'_> {
    fn has_room(&self) -> bool {
        self.held.load(Relaxed) < MAX_FOUND
    }

    fn is_hidden(&self, path: &Path) -> bool {
        path.metadata().is_ok_and(|metadata| self.hidden.covers(path, &metadata))
    }

    fn visit(&self, entry: &DirEntry, searcher: &mut Searcher, matcher: &RegexMatcher) {
        let (path, scope) = (entry.path(), &self.scope);
        let Some(kind) = entry.file_type().filter(|kind| !kind.is_dir()) else { return };
        if kind.is_symlink() && (path.is_dir() || scope.matches(path)) {
            return scope.skip(path, "links (give one as path to search it)");
        } else if !scope.matches(path) {
            return;
        } else if !kind.is_file() {
            return scope.skip(path, "not regular files");
        } else if let Some(reason) = (self.withheld)(path) {
            return scope.skip(path, reason);
        } else if self.keys.files.iter().any(|file| file.file_name() == path.file_name()) && self.is_hidden(path) {
            // This is said whether or not it matches, or patterns could be used to guess a key.
            return scope.skip(path, "may hold keys");
        }
        let mut sink = FileSearch { search: self, matcher, found: Found::default(), is_binary: false };
        match searcher.search_path(matcher, path, &mut sink) {
            Err(error) if error.kind() == io::ErrorKind::Other => scope.skip(path, "a line over 64 MB"),
            Err(error) => scope.skip(path, error.kind()),
            Ok(()) if sink.is_binary && !self.is_hidden(path) => scope.skip(path, "binary"),
            Ok(()) => {}
        }
        // A key file may have another name. That is checked last, so that a file with no match costs no extra call.
        if sink.found.count > 0 && !self.is_hidden(path) {
            self.held.fetch_add(usize::from(self.form != Form::Content), Relaxed);
            self.found.lock().insert(scope.shown(path), sink.found);
        }
    }
}

struct FileSearch<'a> {
    search: &'a Search<'a>,
    matcher: &'a RegexMatcher,
    found: Found,
    is_binary: bool,
}

impl FileSearch<'_> {
    fn keep(&mut self, number: Option<u64>, bytes: &[u8], is_match: bool) -> bool {
        let line = decode_piece(bytes);
        // Masked before it is shortened, which could leave half a key.
        let line = self.search.keys.mask(line.trim_end());
        let place = || self.matcher.find(line.as_bytes()).ok().flatten().filter(|it| it.end() > LONGEST_LINE);
        let text = match (line.len() > LONGEST_LINE && line.chars().nth(LONGEST_LINE).is_some()).then(place).flatten() {
            Some(place) if place.start() > LONGEST_LINE / 3 => {
                let start = line.floor_char_boundary(place.start() - LONGEST_LINE / 3);
                format!("…{}", shorten(&line[start..], LONGEST_LINE))
            }
            _ => shorten(&line, LONGEST_LINE),
        };
        self.found.lines.push(Line { number: number.unwrap_or_default(), text, is_match });
        self.search.held.fetch_add(1, Relaxed);
        self.search.has_room()
    }
}

impl Sink for FileSearch<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, line: &SinkMatch<'_>) -> io::Result<bool> {
        self.found.count += 1;
        Ok(match self.search.form {
            Form::Content => self.keep(line.line_number(), line.bytes(), true),
            form => form == Form::Count,
        })
    }

    fn context(&mut self, _: &Searcher, line: &SinkContext<'_>) -> io::Result<bool> {
        Ok(self.keep(line.line_number(), line.bytes(), false))
    }

    fn binary_data(&mut self, _: &Searcher, _: u64) -> io::Result<bool> {
        self.is_binary = true;
        Ok(false)
    }
}

/// Keeps the first `limit` matching lines, or files. Says whether any were dropped.
fn keep_first(found: &mut BTreeMap<String, Found>, limit: usize, form: Form, around: usize) -> bool {
    let weight = |file: &Found| if form == Form::Content { file.count } else { 1 };
    let is_over = found.values().map(weight).sum::<usize>() > limit;
    let mut left = limit;
    found.retain(|_, file| {
        let Some(last) = left.checked_sub(1) else { return false };
        if let Some(end) = file.lines.iter().filter(|it| it.is_match).nth(last).map(|it| it.number + around as u64) {
            file.lines.retain(|line| line.number <= end);
        }
        left = left.saturating_sub(weight(file));
        true
    });
    is_over
}

/// As ripgrep prints it, with each file's lines under its path.
fn render(found: &BTreeMap<String, Found>, form: Form, has_context: bool, with_paths: bool) -> String {
    let mut text = String::new();
    for (path, file) in found {
        match form {
            Form::Files => text.extend([path, "\n"]),
            Form::Count => text += &format!("{path}:{}\n", file.count),
            Form::Content if with_paths => text.extend([path, "\n"]),
            Form::Content => {}
        }
        let mut next = None;
        for Line { number, text: line, is_match } in &file.lines {
            if has_context && next.replace(number + 1).is_some_and(|next| next != *number) {
                text += "--\n";
            }
            let _ = writeln!(text, "{number}{}{line}", if *is_match { ':' } else { '-' });
        }
    }
    text
}

fn rows(found: &BTreeMap<String, Found>, form: Form) -> Value {
    let row = |path: &str, line: &Line| {
        let mut row = json!({ "path": path, "line": line.number, "text": line.text });
        if !line.is_match {
            row["context"] = true.into();
        }
        row
    };
    match form {
        Form::Content => found.iter().flat_map(|(path, file)| file.lines.iter().map(|line| row(path, line))).collect(),
        Form::Files => found.keys().cloned().collect(),
        Form::Count => found.iter().map(|(path, file)| json!({ "path": path, "count": file.count })).collect(),
    }
}
