//! Colours code, a line at a time. The grammars are loaded by the first line that needs them.

use std::cell::RefCell;
use std::sync::LazyLock;

use nu_ansi_term::Style;
use syntect::easy::ScopeRegionIterator;
use syntect::parsing::{ParseState, Scope, ScopeStack, SyntaxSet};

use super::text::Text;
use super::theme::{Depth, Theme};

/// A grammar can take very long over a longer line, which is seldom meant to be read.
const LONGEST_LINE: usize = 1000;

static GRAMMARS: LazyLock<SyntaxSet> = LazyLock::new(two_face::syntax::extra_newlines);

/// The palette's style for each kind of token. The first match counts.
static ROLES: LazyLock<Vec<(Scope, &str)>> = LazyLock::new(|| {
    let roles = [
        ("comment", "comment"),
        ("string", "string"),
        ("constant", "number"),
        ("keyword.operator.word", "keyword"),
        ("keyword.operator", "operator"),
        ("keyword", "keyword"),
        ("storage", "keyword"),
        ("variable.language", "keyword"),
        ("entity.name.function", "function"),
        ("entity.name.tag", "function"),
        ("support.function", "function"),
        ("support.macro", "function"),
        ("variable.function", "function"),
        ("entity", "type"),
        ("support", "type"),
        ("markup.inserted", "ok"),
        ("markup.deleted", "error"),
        ("markup.heading", "heading"),
    ];
    roles.into_iter().filter_map(|(scope, role)| Some((Scope::new(scope).ok()?, role))).collect()
});

/// The state of one block of code. With no grammar, its lines are left as they are.
pub struct Highlighter(Option<(ParseState, ScopeStack)>);

impl Highlighter {
    /// `language` is a name or a file's ending.
    pub fn new(language: &str, theme: &Theme) -> Self {
        if language.is_empty() || matches!(theme.depth, Depth::Plain | Depth::Colourless) {
            return Self(None);
        }
        let language = match language {
            "rhai" => "rs",
            "shell" | "console" => "sh",
            "jsx" => "tsx",
            "golang" => "go",
            "csharp" => "cs",
            other => other,
        };
        Self(GRAMMARS.find_syntax_by_token(language).map(|grammar| (ParseState::new(grammar), ScopeStack::new())))
    }

    pub fn line(&mut self, line: &str, theme: &Theme) -> Text {
        self.coloured(line, theme).unwrap_or_else(|| Text::plain(line))
    }

    fn coloured(&mut self, line: &str, theme: &Theme) -> Option<Text> {
        let (parser, scopes) = self.0.as_mut().filter(|_| line.len() <= LONGEST_LINE)?;
        let (line, mut text) = (format!("{line}\n"), Text::default());
        let changes = parser.parse_line(&line, &GRAMMARS).ok()?;
        for (token, change) in ScopeRegionIterator::new(&changes, &line) {
            scopes.apply(change).ok()?;
            let role = |scope: &Scope| ROLES.iter().find(|(kind, _)| kind.is_prefix_of(*scope));
            let style = scopes.as_slice().iter().rev().find_map(role).map_or(Style::new(), |(_, it)| theme.get(it));
            text.push(style, token.trim_end_matches('\n'));
        }
        Some(text)
    }
}

thread_local! {
    /// The block that is streaming in. A parser's state cannot leave its thread, so the screen cannot hold it.
    static STREAMING: RefCell<Highlighter> = const { RefCell::new(Highlighter(None)) };
}

/// Begins a block whose lines come one by one.
pub fn open_block(language: &str, theme: &Theme) {
    STREAMING.set(Highlighter::new(language, theme));
}

/// The next line of that block.
pub fn block_line(line: &str, theme: &Theme) -> Text {
    STREAMING.with_borrow_mut(|block| block.line(line, theme))
}
