//! Styled text, and how it is fitted to a width.
//!
//! Words enter only through [`Text::push`], which spells out control characters, so no text can drive the terminal.

use nu_ansi_term::Style;
use rhagent_core::text::escape_controls;
use rhai::Dynamic;
use unicode_width::UnicodeWidthChar;

/// Runs of words, each with its style.
#[derive(Clone, Default)]
pub struct Text(Vec<(Style, String)>);

/// What becomes of a line that is too long.
#[derive(Clone, Copy, PartialEq)]
pub enum Fit {
    /// It is broken between words.
    Words,
    /// It is broken at the edge, and loses no space.
    Anywhere,
    /// Its end gives way to an ellipsis.
    Clip,
}

/// The cells that a character takes. The emoji selector widens the character before it.
fn cells(c: char) -> usize {
    if c == '\u{fe0f}' { 1 } else { c.width().unwrap_or(0) }
}

impl Text {
    pub fn new(style: Style, words: &str) -> Self {
        let mut text = Self::default();
        text.push(style, words);
        text
    }

    pub fn plain(words: &str) -> Self {
        Self::new(Style::new(), words)
    }

    /// A script's text: a string, a painted `Text`, or an array of those. `()` is nothing.
    pub fn of(value: &Dynamic) -> Self {
        if let Some(text) = value.read_lock::<Self>() {
            text.clone()
        } else if let Ok(parts) = value.as_array_ref() {
            parts.iter().fold(Self::default(), |whole, part| whole.then(&Self::of(part)))
        } else {
            Self::plain(&value.to_string())
        }
    }

    pub fn push(&mut self, style: Style, words: &str) {
        self.push_safe(style, &escape_controls(words).replace('\t', "    "));
    }

    fn push_safe(&mut self, style: Style, words: &str) {
        match self.0.last_mut() {
            Some((last, run)) if *last == style => run.push_str(words),
            _ if words.is_empty() => {}
            _ => self.0.push((style, words.into())),
        }
    }

    pub fn then(mut self, more: &Self) -> Self {
        more.0.iter().for_each(|(style, words)| self.push_safe(*style, words));
        self
    }

    /// This text, with `base` wherever it has no style of its own.
    pub fn over(mut self, base: Style) -> Self {
        self.0.iter_mut().for_each(|(style, _)| *style = layer(base, *style));
        self
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn width(&self) -> usize {
        self.0.iter().flat_map(|(_, words)| words.chars()).map(cells).sum()
    }

    pub fn unstyled(&self) -> String {
        self.0.iter().map(|(_, words)| words.as_str()).collect()
    }

    pub fn ansi(&self) -> String {
        self.0.iter().map(|(style, words)| style.paint(words).to_string()).collect()
    }

    /// The background that it ends with, as a style.
    pub fn last_background(&self) -> Option<Style> {
        Some(Style::new().on(self.0.last()?.0.background?))
    }

    /// Its rows, none wider than `width`. There is at least one.
    pub fn rows(&self, width: usize, fit: Fit) -> Vec<Self> {
        let letters: Vec<(Style, char)> =
            self.0.iter().flat_map(|(style, words)| words.chars().map(|c| (*style, c))).collect();
        let (width, mut rows) = (width.max(2), Vec::new());
        for mut line in letters.split(|(_, c)| *c == '\n') {
            loop {
                let end = fitting(line, width);
                if end == line.len() {
                    rows.push(Self::of_letters(line));
                    break;
                }
                if fit == Fit::Clip {
                    let end = fitting(line, width - 1);
                    rows.push(Self::of_letters(&line[..end]).then(&Self::new(line[end].0, "…")));
                    break;
                }
                // A break that wastes most of a row is worse than one inside a word.
                let space = line[..=end].iter().rposition(|(_, c)| *c == ' ');
                let space = space.filter(|at| fit == Fit::Words && *at > end / 3);
                rows.push(Self::of_letters(&line[..space.unwrap_or(end)]));
                line = &line[space.map_or(end, |at| at + 1)..];
                if line.is_empty() {
                    break;
                }
            }
        }
        rows
    }

    /// Its rows after a margin: `first` before the first, and `rest` before the others.
    pub fn hanging(&self, first: &Self, rest: &Self, width: usize, fit: Fit) -> Vec<Self> {
        let rows = self.rows(width.saturating_sub(first.width().max(rest.width())), fit);
        rows.iter().enumerate().map(|(at, row)| if at == 0 { first } else { rest }.clone().then(row)).collect()
    }

    fn of_letters(letters: &[(Style, char)]) -> Self {
        let runs = letters.chunk_by(|a, b| a.0 == b.0);
        Self(runs.map(|run| (run[0].0, run.iter().map(|(_, c)| c).collect())).collect())
    }
}

/// How many of `letters` fit in `width`.
fn fitting(letters: &[(Style, char)], width: usize) -> usize {
    let mut used = 0;
    let overflows = |(_, c): &(Style, char)| {
        used += cells(*c);
        used > width
    };
    letters.iter().position(overflows).unwrap_or(letters.len())
}

/// `top` laid over `base`.
pub fn layer(base: Style, top: Style) -> Style {
    Style {
        foreground: top.foreground.or(base.foreground),
        background: top.background.or(base.background),
        is_bold: top.is_bold || base.is_bold,
        is_dimmed: top.is_dimmed || base.is_dimmed,
        is_italic: top.is_italic || base.is_italic,
        is_underline: top.is_underline || base.is_underline,
        is_reverse: top.is_reverse || base.is_reverse,
        is_strikethrough: top.is_strikethrough || base.is_strikethrough,
        ..top
    }
}

/// An array of texts as lines, or one text as one.
pub fn lines_of(value: &Dynamic) -> Vec<Text> {
    match value.as_array_ref() {
        Ok(lines) => lines.iter().map(Text::of).collect(),
        Err(_) => Vec::from_iter((!value.is_unit()).then(|| Text::of(value))),
    }
}
