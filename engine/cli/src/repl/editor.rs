//! The line editor. One is built for each read, so it always has the theme, keys and scripts of the moment.

use std::borrow::Cow;
use std::sync::Arc;

use nu_ansi_term::{Color, Style};
use parking_lot::Mutex;
use reedline::{
    ColumnarMenu, Completer, CompletionResult, EditCommand, FileBackedHistory, Highlighter, History, HistoryItem,
    MenuBuilder, Prompt, PromptEditMode, PromptHistorySearch, PromptHistorySearchStatus, Reedline, ReedlineMenu,
    Signal, Span, StatusLine, StyledText, Suggestion, ValidationResult, Validator,
};
use rhagent_core::{Error, Result};
use rhagent_sandbox::process::terminal::announce_unread_input;
use rhai::{Dynamic, Map};
use unicode_width::UnicodeWidthStr;

use super::editing_keys::{Keys, MENU};
use super::keys::KeyboardLock;
use super::state::Repl;
use super::terminal;
use crate::console::write_raw;
use crate::session::Session;
use crate::view::screen;
use crate::view::text::{Fit, Text, lines_of};
use crate::view::theme::Depth;

/// How a read ended.
pub enum Read {
    Line(String),
    /// Ctrl-C, with what had been typed.
    Cancelled(String),
    End,
    /// The line became the start of the next draft.
    Again,
    /// The prompt has been erased, for a key's action or with none for a task.
    Paused {
        action: Option<String>,
        draft: String,
        cursor: usize,
    },
}

/// Reads one line. Only the main prompt has history, completion, a footer and the script's own keys.
pub fn read(repl: &Repl, prompt: &Text, draft: &str, cursor: Option<usize>, is_main: bool) -> Result<Read> {
    let mut claim = repl.console.lock();
    terminal::rest(&repl.session.screen);
    let painted = Arc::new(Mutex::default());
    let shown = Shown::new(prompt, repl.session.screen.lock().theme.get("dim"));
    let typed = Typed { session: repl.session.clone(), margin: shown.margin.len(), painted: painted.clone() };
    let keys = Keys::new(repl, is_main, painted.clone());
    let mut editor = build(repl, is_main)?.with_highlighter(Box::new(typed)).with_edit_mode(Box::new(keys));
    let position = cursor.unwrap_or(draft.len());
    editor.run_edit_commands(&[
        EditCommand::InsertString(draft.into()),
        EditCommand::MoveToPosition { position, select: false },
    ]);
    // A slow link can miss the two seconds in which the editor wants the cursor's position.
    let mut attempt = || repl.session.tasks.uninterrupted(|| editor.read_line(&shown));
    let signal = attempt().or_else(|error| if repl.session.end.is_cancelled() { Err(error) } else { attempt() });
    let unusable =
        |error| Error::failed(format!("cannot use the terminal: {error}")).help("TERM=dumb reads plain lines");
    let (draft, cursor) = (editor.current_buffer_contents().to_owned(), editor.current_insertion_point());
    // Dropping it leaves raw mode.
    drop(editor);
    terminal::listen();
    *claim = KeyboardLock::by_editor();
    terminal::measure(&repl.session.screen);
    let mut screen = repl.session.screen.lock();
    let action = match signal.map_err(unusable)? {
        Signal::HostCommand(action) => Some(action),
        Signal::ExternalBreak(_) => None,
        ended => {
            screen.note_typed_line();
            return Ok(match ended {
                Signal::Success(line) => Read::Line(line),
                Signal::CtrlC(line) => Read::Cancelled(line),
                _ => Read::End,
            });
        }
    };
    let before = format!("{} ", painted.lock().replace('\n', &format!("\n{}", shown.margin)));
    let rows_above = prompt.clone().then(&Text::plain(&before)).rows(screen.columns, Fit::Anywhere).len() - 1;
    write_raw(&format!("{}{}", "\x1b[A".repeat(rows_above), screen::ERASE_BELOW));
    Ok(Read::Paused { action, draft, cursor })
}

fn build(repl: &Repl, is_main: bool) -> Result<Reedline> {
    let theme = repl.session.screen.lock().theme.clone();
    let editor = Reedline::create()
        .use_bracketed_paste(true)
        .use_kitty_keyboard_enhancement(terminal::has_kitty_keys())
        .with_ansi_colors(theme.depth != Depth::Colourless)
        .with_break_signal(repl.wake.clone());
    if !is_main {
        return Ok(editor);
    }
    let mut history = FileBackedHistory::new(reedline::HISTORY_SIZE).map_err(Error::failed)?;
    for line in &repl.history.lock().lines {
        history.save(HistoryItem::from_command_line(line)).map_err(Error::failed)?;
    }
    let menu = ColumnarMenu::default()
        .with_name(MENU)
        .with_marker("")
        .with_columns(1)
        .with_text_style(Style::new())
        .with_match_text_style(Style::new())
        .with_description_text_style(theme.get("dim"))
        .with_selected_text_style(theme.get("selected"))
        .with_selected_match_text_style(theme.get("selected"));
    Ok(editor
        .with_history(Box::new(history))
        .with_menu(ReedlineMenu::EngineCompleter(Box::new(menu)))
        .with_quick_completions(true)
        .with_partial_completions(true)
        .with_validator(Box::new(Backslash))
        .with_completer(Box::new(Scripted(repl.session.clone())))
        .with_status_line(Box::new(Scripted(repl.session.clone()))))
}

/// Lets the user's editor change `draft`.
pub fn edit_outside(repl: &Repl, draft: &str) -> Result<String> {
    let named = ["VISUAL", "EDITOR"].into_iter().filter_map(|name| std::env::var(name).ok()).find(|it| !it.is_empty());
    let program = named.unwrap_or("vi".into());
    let file = tempfile::Builder::new().prefix("prompt-").suffix(".md").tempfile()?;
    std::fs::write(&file, draft)?;
    let _console = repl.console.lock();
    terminal::restore();
    // Through the shell, as git does it, so that the variable may hold flags and quotes.
    let status =
        std::process::Command::new("sh").arg("-c").arg(format!("{program} \"$1\"")).arg("sh").arg(file.path()).status();
    terminal::listen();
    if !status?.success() {
        return Err(Error::failed(format!("`{program}` failed, so the text is as it was")).help("set $EDITOR"));
    }
    Ok(rhagent_config::disk::read_text(file.path())?.trim_end().replace("\r\n", "\n"))
}

/// The prompt. Further lines of input start below its end.
struct Shown {
    prompt: String,
    margin: String,
    dim: Style,
}

impl Shown {
    fn new(prompt: &Text, dim: Style) -> Self {
        let width = prompt.rows(usize::MAX, Fit::Anywhere).last().map_or(0, Text::width);
        Self { prompt: prompt.ansi(), margin: " ".repeat(width.min(8)), dim }
    }
}

impl Prompt for Shown {
    fn render_prompt_left(&self) -> Cow<'_, str> {
        Cow::Borrowed(&self.prompt)
    }

    fn render_prompt_right(&self) -> Cow<'_, str> {
        "".into()
    }

    fn render_prompt_indicator(&self, _: PromptEditMode) -> Cow<'_, str> {
        "".into()
    }

    fn render_prompt_multiline_indicator(&self) -> Cow<'_, str> {
        Cow::Borrowed(&self.margin)
    }

    fn render_prompt_history_search_indicator(&self, search: PromptHistorySearch) -> Cow<'_, str> {
        let state = if matches!(search.status, PromptHistorySearchStatus::Failing) { "no match" } else { "search" };
        Text::new(self.dim, &format!("({state}: {}) ", search.term)).ansi().into()
    }

    fn get_prompt_color(&self) -> Color {
        Color::Default
    }

    fn get_prompt_multiline_color(&self) -> Color {
        Color::Default
    }

    fn get_indicator_color(&self) -> Color {
        Color::Default
    }

    fn get_prompt_right_color(&self) -> Color {
        Color::Default
    }
}

struct Typed {
    session: Arc<Session>,
    margin: usize,
    /// The text before the cursor when it was last drawn. Keys that come in one burst are not drawn one by one.
    painted: Arc<Mutex<String>>,
}

impl Highlighter for Typed {
    fn highlight(&self, line: &str, cursor: usize) -> StyledText {
        announce_unread_input();
        let screen = self.session.screen.lock();
        let line = wrapped(line, screen.columns.saturating_sub(self.margin + 1));
        *self.painted.lock() = line.get(..cursor).unwrap_or(&line).into();
        StyledText { buffer: vec![(screen.theme.get("typed"), line)] }
    }
}

/// Breaks lines between words, for display. A break takes the place of a space, so the cursor's offset stays right.
fn wrapped(text: &str, columns: usize) -> String {
    let (mut shown, mut used) = (String::new(), 0);
    for word in text.split_inclusive([' ', '\n']) {
        if used + word.trim_end().width() > columns && shown.ends_with(' ') {
            shown.replace_range(shown.len() - 1.., "\n");
            used = 0;
        }
        shown += word;
        used = if word.ends_with('\n') { 0 } else { used + word.width() };
    }
    shown
}

/// A line that ends in a backslash goes on.
struct Backslash;

impl Validator for Backslash {
    fn validate(&self, line: &str) -> ValidationResult {
        if line.ends_with('\\') { ValidationResult::Incomplete } else { ValidationResult::Complete }
    }
}

/// The parts of the editor that the script decides.
struct Scripted(Arc<Session>);

impl StatusLine for Scripted {
    fn status(&mut self, line: &str, _: usize, columns: u16, _: bool) -> String {
        terminal::measure(&self.0.screen);
        let footer = self.0.scripts().call(&self.0, "footer", [line.into()]);
        let lines = lines_of(&footer.unwrap_or_else(|error| error.to_string().into()));
        let rows = lines.iter().flat_map(|line| line.rows(usize::from(columns).saturating_sub(1), Fit::Clip));
        rows.map(|row| row.ansi()).collect::<Vec<_>>().join("\n")
    }
}

impl Completer for Scripted {
    fn complete(&mut self, line: &str, cursor: usize) -> CompletionResult {
        let before = &line[..cursor];
        let span = Span::new(before.trim_end_matches(|c: char| !c.is_whitespace()).len(), cursor);
        let offered = self.0.scripts().call(&self.0, "complete", [before.into()]).ok();
        let suggestion = |offer: Dynamic| {
            let fields = offer.clone().try_cast::<Map>().unwrap_or_default();
            let value = Text::of(fields.get("value").unwrap_or(&offer)).unstyled();
            let description = fields.get("help").map(|help| Text::of(help).unstyled());
            Suggestion {
                append_whitespace: !value.ends_with(['/', '=']),
                value,
                description,
                span,
                ..Suggestion::default()
            }
        };
        let offered = offered.and_then(|it| it.into_array().ok()).unwrap_or_default();
        CompletionResult::fresh(offered.into_iter().map(suggestion).collect::<Vec<_>>())
    }
}
