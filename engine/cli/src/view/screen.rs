//! What scripts have shown: rows that stay in the scrollback, and below them a live area that is redrawn.
//!
//! Between frames the cursor rests at the top of the live area, so erasing it needs no count that a resize could spoil.

use std::fmt::Write as _;
use std::sync::Arc;

use nu_ansi_term::Style;
use parking_lot::Mutex;
use rhagent_core::Result;
use rhagent_core::text::escape_controls;

use super::markdown::Markdown;
use super::text::{Fit, Text};
use super::theme::{Depth, Theme};

/// It steps aside first, since tmux takes an erase from the top left corner as a cue to copy the screen to history.
pub const ERASE_BELOW: &str = "\r\x1b[2K\x1b[C\x1b[J\r";

/// An answer that is arriving.
struct Stream {
    style_words: String,
    style: Style,
    markdown: Markdown,
}

pub struct Screen {
    pub theme: Arc<Theme>,
    /// Text goes out as it is: no styles, no wrapping and no live area.
    pub is_plain: bool,
    pub columns: usize,
    pub rows: usize,
    /// Settled rows that the next frame will write.
    unwritten: String,
    stream: Option<Stream>,
    status: Vec<Text>,
    is_stale: bool,
    has_live_area: bool,
    after_blank: bool,
    /// Plain output has stopped in the middle of a line.
    in_line: bool,
}

impl Screen {
    pub fn shared(depth: Depth) -> Result<Arc<Mutex<Self>>> {
        Ok(Arc::new(Self::new(Theme::load(None, "default", "dark", depth)?).into()))
    }

    /// Takes the lines that scripts print.
    pub fn printer(screen: &Arc<Mutex<Self>>) -> impl Fn(&str) + use<> {
        let screen = screen.clone();
        move |line| screen.lock().print(&Text::plain(line))
    }

    fn new(theme: Theme) -> Self {
        Self {
            is_plain: theme.depth == Depth::Plain,
            theme: theme.into(),
            columns: 80,
            rows: 24,
            unwritten: String::new(),
            stream: None,
            status: Vec::new(),
            is_stale: false,
            has_live_area: false,
            after_blank: true,
            in_line: false,
        }
    }

    pub fn resize(&mut self, columns: usize, rows: usize) {
        (self.columns, self.rows, self.is_stale) = (columns, rows, true);
    }

    /// Adds text after its margins. Empty text is a blank line, unless there is one already.
    pub fn show(&mut self, text: &Text, first: &Text, rest: &Text, fit: Fit) {
        self.end_stream();
        if text.is_empty() && first.is_empty() && self.after_blank {
            return;
        }
        let width = if self.is_plain { usize::MAX } else { self.columns };
        text.hanging(first, rest, width, fit).iter().for_each(|row| self.settle(row));
    }

    /// Adds a blank line, unless there is one already.
    pub fn gap(&mut self) {
        self.show(&Text::default(), &Text::default(), &Text::default(), Fit::Words);
    }

    /// Adds lines as they are, for the terminal to wrap.
    pub fn print(&mut self, text: &Text) {
        self.end_stream();
        text.rows(usize::MAX, Fit::Anywhere).iter().for_each(|row| self.settle(row));
    }

    /// Notes that the line editor has left a line on the screen.
    pub fn note_typed_line(&mut self) {
        self.after_blank = false;
    }

    /// Adds a piece of Markdown. Another style starts another block.
    pub fn stream(&mut self, piece: &str, style_words: &str, style: Style) {
        if self.stream.as_ref().is_none_or(|stream| stream.style_words != style_words) {
            self.gap();
            let markdown = Markdown::new(self.theme.clone());
            self.stream = Some(Stream { style_words: style_words.into(), style, markdown });
        }
        self.is_stale = true;
        if self.is_plain && !piece.is_empty() {
            self.unwritten += &escape_controls(piece);
            (self.in_line, self.after_blank) = (!piece.ends_with('\n'), false);
        } else if let Some(stream) = &mut self.stream {
            stream.markdown.push(piece, self.columns).into_iter().for_each(|row| self.settle(&row.over(style)));
        }
    }

    fn end_stream(&mut self) {
        let Some(Stream { style, markdown, .. }) = self.stream.take() else { return };
        markdown.finish(self.columns).into_iter().for_each(|row| self.settle(&row.over(style)));
        if std::mem::take(&mut self.in_line) {
            self.unwritten.push('\n');
        }
        self.is_stale = true;
    }

    pub fn set_status(&mut self, lines: Vec<Text>) {
        (self.status, self.is_stale) = (lines, true);
    }

    fn settle(&mut self, row: &Text) {
        self.unwritten += &row.ansi();
        if let Some(background) = row.last_background().filter(|_| row.width() < self.columns) {
            let _ = write!(self.unwritten, "{}", background.paint("\x1b[K"));
        }
        self.unwritten += if self.is_plain { "\n" } else { "\r\n" };
        (self.after_blank, self.is_stale) = (row.is_empty(), true);
    }

    fn live_rows(&self) -> Vec<Text> {
        let preview =
            |it: &Stream| it.markdown.preview(self.columns).into_iter().map(|row| row.over(it.style)).collect();
        let mut rows: Vec<Text> = self.stream.as_ref().map(preview).unwrap_or_default();
        let is_gap_there = rows.is_empty() && self.after_blank;
        let status = self.status.iter().skip_while(|line| is_gap_there && line.is_empty());
        rows.extend(status.flat_map(|line| line.rows(self.columns, Fit::Clip)));
        rows.split_off(rows.len().saturating_sub(self.rows.saturating_sub(1).max(1)))
    }

    /// What to write for all that has changed since the last frame.
    pub fn frame(&mut self) -> String {
        if !std::mem::take(&mut self.is_stale) {
            return String::new();
        }
        let (settled, live) =
            (std::mem::take(&mut self.unwritten), if self.is_plain { Vec::new() } else { self.live_rows() });
        let erase = if std::mem::replace(&mut self.has_live_area, !live.is_empty()) { ERASE_BELOW } else { "" };
        if live.is_empty() {
            return format!("{erase}{settled}");
        }
        let rows = live.iter().map(Text::ansi).collect::<Vec<_>>().join("\r\n");
        let up = if live.len() > 1 { format!("\x1b[{}A", live.len() - 1) } else { String::new() };
        // One synchronised update, with wrapping off in case the terminal finds a row wider than we do.
        format!("\x1b[?2026h{erase}{settled}\x1b[?7l{rows}\x1b[?7h\r{up}\x1b[?2026l")
    }

    /// A frame with all that is held back and no live area, after which something else may use the output.
    pub fn last_frame(&mut self) -> String {
        self.end_stream();
        self.set_status(Vec::new());
        self.frame()
    }
}
