//! Errors and warnings. Each gives the place, the cause and the next step.

use std::fmt;
use std::path::Path;

use serde::Serialize;

/// A result whose failure is an [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What sort of thing went wrong.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorKind {
    /// Bad usage, configuration or input.
    Config,
    /// A script failed.
    Script,
    /// A tool, a provider or the file system failed.
    Failed,
    /// A call needed an approval that nobody was there to give.
    Blocked,
    /// The work was cancelled.
    Interrupted,
    /// A budget was spent, or a hook stopped the run.
    Limit,
}

/// Why a run ended before its answer was whole, where its status alone does not say.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum StopReason {
    /// It used all its steps.
    MaxSteps,
    /// A budget of tokens is spent.
    MaxTokens,
    /// A budget of dollars is spent.
    MaxCost,
    /// Its time is up.
    Timeout,
    /// The provider cut the answer at its limit on output.
    OutputLimit,
    /// The model, or its provider's filter, would not answer.
    Refusal,
    /// `on_step` stopped it, or `on_stop` never accepted it.
    Hook,
}

/// Something that went wrong, with its place and remedy where they are known.
#[derive(Debug, Clone, Serialize)]
pub struct Error(Box<Details>);

#[derive(Debug, Clone, Serialize)]
struct Details {
    kind: ErrorKind,
    message: String,
    file: Option<String>,
    line: Option<usize>,
    #[serde(skip)]
    excerpt: Option<String>,
    /// The calls that led to a script's error, innermost first.
    #[serde(skip)]
    stack: Vec<String>,
    help: Option<String>,
    #[serde(skip)]
    stop_reason: Option<StopReason>,
}

impl Error {
    /// An error of the given kind.
    pub fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self(Box::new(Details {
            kind,
            message: message.to_string(),
            file: None,
            line: None,
            excerpt: None,
            stack: Vec::new(),
            help: None,
            stop_reason: None,
        }))
    }

    /// A failure of the work itself, which is what a tool returns.
    pub fn failed(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Failed, message)
    }

    pub fn config(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Config, message)
    }

    pub fn limit(reason: StopReason, message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Limit, message).stopping_for(Some(reason))
    }

    pub fn stopping_for(mut self, reason: Option<StopReason>) -> Self {
        self.0.stop_reason = reason;
        self
    }

    pub fn stop_reason(&self) -> Option<StopReason> {
        self.0.stop_reason
    }

    pub fn interrupted() -> Self {
        Self::new(ErrorKind::Interrupted, "interrupted")
    }

    /// An error for a name that is none of `known`, suggesting the nearest.
    pub fn unknown<'a>(what: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        const MAX_LISTED: usize = 20;
        let known: Vec<&str> = known.into_iter().collect();
        let error = Self::config(format!("unknown {what} `{name}`"));
        match nearest(name, known.iter().copied()) {
            Some(near) => error.help(format!("did you mean `{near}`?")),
            None if (1..=MAX_LISTED).contains(&known.len()) => error.help(format!("use one of: {}", known.join(", "))),
            None => error,
        }
    }

    pub fn with_kind(mut self, kind: ErrorKind) -> Self {
        self.0.kind = kind;
        self
    }

    pub fn with_message(mut self, message: String) -> Self {
        self.0.message = message;
        self
    }

    pub fn in_file(mut self, file: impl AsRef<Path>) -> Self {
        self.0.file = Some(file.as_ref().display().to_string());
        self
    }

    pub fn at_line(mut self, line: impl Into<Option<usize>>) -> Self {
        self.0.line = line.into();
        self
    }

    /// Quotes the error's line out of `source`.
    pub fn quoting(mut self, source: &str) -> Self {
        let line = self.0.line.and_then(|line| source.lines().nth(line.checked_sub(1)?));
        self.0.excerpt = line.map(|line| super::text::shorten(line.trim(), 160));
        self
    }

    pub fn with_stack(mut self, stack: Vec<String>) -> Self {
        self.0.stack = stack;
        self
    }

    pub fn help(mut self, help: impl Into<String>) -> Self {
        self.0.help = Some(help.into());
        self
    }

    pub fn warning(self) -> Problem {
        Problem { severity: Severity::Warning, error: self }
    }

    /// Its file and line, as far as they are known.
    pub fn place(&self) -> String {
        let file = self.0.file.clone().unwrap_or_default();
        self.0.line.map_or(file.clone(), |line| format!("{file}:{line}"))
    }

    /// What sort of error this is.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The cause alone, without place or remedy.
    pub fn message(&self) -> &str {
        &self.0.message
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Details { message, file, line, excerpt, stack, help, .. } = &*self.0;
        match (file, line) {
            (Some(file), Some(line)) => write!(f, "{file}:{line}: {message}")?,
            (Some(file), None) => write!(f, "{file}: {message}")?,
            (None, _) => f.write_str(message)?,
        }
        if let (Some(line), Some(excerpt)) = (line, excerpt) {
            write!(f, "\n  {line} | {excerpt}")?;
        }
        stack.iter().try_for_each(|call| write!(f, "\n  {call}"))?;
        help.iter().try_for_each(|help| write!(f, "\n  help: {help}"))
    }
}

impl std::error::Error for Error {}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::failed(error)
    }
}

/// Whether a [`Problem`] kept something from loading.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    /// The item did not load.
    Error,
    /// The item loaded, but perhaps not as its author meant.
    Warning,
}

/// A fault in one definition, which did not stop the others from loading.
#[derive(Debug, Clone, Serialize)]
pub struct Problem {
    /// How much it matters.
    pub severity: Severity,
    /// Its place, cause and remedy.
    #[serde(flatten)]
    pub error: Error,
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        Self { severity: Severity::Error, error }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let label = if self.severity == Severity::Error { "error" } else { "warning" };
        write!(f, "{label}: {}", self.error)
    }
}

/// The good part of some input, and what was wrong with the rest.
pub struct Loaded<T> {
    pub items: Vec<T>,
    pub problems: Vec<Problem>,
}

impl<T> Default for Loaded<T> {
    fn default() -> Self {
        Self { items: Vec::new(), problems: Vec::new() }
    }
}

impl<T> Loaded<T> {
    pub fn extend(&mut self, other: Self) {
        self.items.extend(other.items);
        self.problems.extend(other.problems);
    }
}

/// The candidate that `name` is most likely a typo for.
pub fn nearest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let name: String = name.to_lowercase().chars().take(80).collect();
    let likeness = |candidate: &str| strsim::normalized_damerau_levenshtein(&name, &candidate.to_lowercase());
    let scored = candidates.into_iter().map(|candidate| (likeness(candidate), candidate));
    scored.filter(|(score, _)| *score >= 0.6).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, candidate)| candidate)
}

/// An error of ours is thrown as text, so that a script can catch and print it.
impl From<Error> for Box<rhai::EvalAltResult> {
    fn from(error: Error) -> Self {
        error.to_string().into()
    }
}
