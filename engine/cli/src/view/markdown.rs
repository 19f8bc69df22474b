//! Renders Markdown as it arrives.
//!
//! A line is rendered for good once it ends, and only a bounded amount is ever held back, so the time is linear.

use std::sync::Arc;

use nu_ansi_term::Style;

use super::text::{Fit, Text};
use super::theme::Theme;
use super::{highlight, inline, table};

/// The most bytes of an unfinished line that are held back.
const LONGEST_HELD: usize = 2000;
/// A longer table is shown in parts, each under its heading.
const TALLEST_TABLE: usize = 100;

struct Fence {
    /// The backticks or tildes that opened it.
    mark: String,
    indent: usize,
}

/// One line of prose, taken apart.
#[derive(Clone, Default)]
struct Line {
    first_margin: Text,
    margin: Text,
    style: Style,
    words: Text,
}

impl Line {
    fn rows(&self, width: usize) -> Vec<Text> {
        self.words.hanging(&self.first_margin, &self.margin, width, Fit::Words)
    }
}

pub struct Markdown {
    theme: Arc<Theme>,
    /// The line that has not yet ended.
    held: String,
    /// The last row of an overlong line whose other rows have been given out.
    begun: Option<Line>,
    fence: Option<Fence>,
    table: Vec<String>,
    after_blank: bool,
}

impl Markdown {
    pub fn new(theme: Arc<Theme>) -> Self {
        Self { theme, held: String::new(), begun: None, fence: None, table: Vec::new(), after_blank: true }
    }

    /// Takes the next piece, and gives the rows that it settles.
    pub fn push(&mut self, piece: &str, width: usize) -> Vec<Text> {
        let mut rows = Vec::new();
        let mut length = 0;
        let ends_a_part = |c: char| {
            length = if c == '\n' || length >= LONGEST_HELD { 0 } else { length + c.len_utf8() };
            length == 0
        };
        for part in piece.split_inclusive(ends_a_part) {
            self.held += part;
            if part.ends_with('\n') {
                let line = std::mem::take(&mut self.held);
                self.settle(line.trim_end_matches(['\n', '\r']), width, &mut rows);
            } else if self.held.len() > LONGEST_HELD {
                self.settle_start(width, &mut rows);
            }
        }
        rows
    }

    /// The rows that are left when nothing more will come.
    pub fn finish(mut self, width: usize) -> Vec<Text> {
        let mut rows = if self.held.is_empty() && self.begun.is_none() { Vec::new() } else { self.push("\n", width) };
        self.end_table(width, &mut rows);
        rows
    }

    /// How the part that is held back looks so far.
    pub fn preview(&self, width: usize) -> Vec<Text> {
        let mut rows = table::render(&self.table, width, &self.theme);
        let is_markup = self.begun.is_none() && self.held.trim_start().chars().all(|c| "`~#".contains(c));
        match &self.fence {
            _ if is_markup || (!rows.is_empty() && self.held.starts_with('|')) => {}
            Some(_) => rows.extend(Text::plain(&format!("  {}", self.held)).rows(width, Fit::Anywhere)),
            None if opening_fence(&self.held).is_some() => {}
            None => rows.extend(self.prose(&self.held).rows(width)),
        }
        rows
    }

    fn settle(&mut self, line: &str, width: usize, rows: &mut Vec<Text>) {
        let words = line.trim();
        if self.begun.is_some() {
            rows.extend(self.prose(line).rows(width));
            self.begun = None;
        } else if let Some(fence) = &self.fence {
            if words.starts_with(&fence.mark) && words.chars().all(|c| fence.mark.starts_with(c)) {
                self.fence = None;
                return self.blank(rows);
            }
            // Code is left for the terminal to wrap, so that it can be copied.
            let code = highlight::block_line(&line[indent_of(line).min(fence.indent)..], &self.theme);
            rows.push(Text::plain(&" ".repeat(fence.indent + 2)).then(&code));
        } else if words.starts_with('|') {
            if self.table.len() >= TALLEST_TABLE {
                let heading = self.table[..2].to_vec();
                self.end_table(width, rows);
                self.table = if table::is_rule(&heading[1]) { heading } else { Vec::new() };
            }
            return self.table.push(words.into());
        } else {
            self.end_table(width, rows);
            if let Some((mark, language)) = opening_fence(line) {
                highlight::open_block(language, &self.theme);
                self.fence = Some(Fence { mark: mark.into(), indent: indent_of(line) });
                return self.blank(rows);
            } else if words.is_empty() {
                return self.blank(rows);
            } else if is_rule(words) {
                rows.push(Text::new(self.theme.get("border"), &"─".repeat(width.min(40))));
            } else {
                rows.extend(self.prose(line.trim_end()).rows(width));
            }
        }
        self.after_blank = false;
    }

    /// Gives out all but the last row of a line that has grown too long to hold.
    fn settle_start(&mut self, width: usize, rows: &mut Vec<Text>) {
        self.end_table(width, rows);
        let recent_space = self.held.rfind(' ').filter(|at| *at > LONGEST_HELD / 2);
        let rest = self.held.split_off(recent_space.unwrap_or(self.held.len()));
        let start = std::mem::replace(&mut self.held, rest);
        let mut line = self.prose(&start);
        let mut words = line.words.rows(width.saturating_sub(line.margin.width()), Fit::Words);
        line.words = words.pop().unwrap_or_default();
        for row in words {
            rows.push(std::mem::replace(&mut line.first_margin, line.margin.clone()).then(&row));
        }
        self.begun = Some(line);
    }

    fn blank(&mut self, rows: &mut Vec<Text>) {
        if !std::mem::replace(&mut self.after_blank, true) {
            rows.push(Text::default());
        }
    }

    fn end_table(&mut self, width: usize, rows: &mut Vec<Text>) {
        self.after_blank &= self.table.is_empty();
        rows.extend(table::render(&std::mem::take(&mut self.table), width, &self.theme));
    }

    fn prose(&self, source: &str) -> Line {
        let (mut line, source) = match &self.begun {
            Some(begun) => (begun.clone(), source),
            None if self.fence.is_some() => (Line::default(), source),
            None => self.margins(source),
        };
        let words = if self.fence.is_some() { Text::plain(source) } else { inline::render(source, &self.theme) };
        line.words = line.words.then(&words.over(line.style));
        line
    }

    /// Takes the marks of quotes, lists and headings off the start of a line.
    fn margins<'a>(&self, mut source: &'a str) -> (Line, &'a str) {
        const MAX_DEPTH: usize = 24;
        let (theme, mut line) = (&self.theme, Line::default());
        while let Some(rest) = source.trim_start().strip_prefix('>').filter(|_| line.margin.width() < MAX_DEPTH) {
            line.margin.push(theme.get("border"), "│ ");
            (line.style, source) = (theme.get("quote"), rest.strip_prefix(' ').unwrap_or(rest));
        }
        let indent = Text::plain(&source[..source.len() - source.trim_start().len()]).width();
        line.margin.push(Style::new(), &" ".repeat(indent.min(MAX_DEPTH)));
        line.first_margin = line.margin.clone();
        let source = source.trim_start();
        let (mark, rest) = source.split_once(' ').unwrap_or(("", source));
        let is_number = |it: &str| (1..10).contains(&it.len()) && it.bytes().all(|byte| byte.is_ascii_digit());
        let (bullet, rest) = match (mark, rest.split_at_checked(4)) {
            ("-" | "*" | "+", Some(("[ ] ", rest))) => ("☐", rest),
            ("-" | "*" | "+", Some(("[x] " | "[X] ", rest))) => ("☑", rest),
            ("-" | "*" | "+", _) => (if indent < 2 { "•" } else { "◦" }, rest),
            _ if mark.strip_suffix(['.', ')']).is_some_and(is_number) => (mark, rest),
            _ if (1..=6).contains(&mark.len()) && mark.bytes().all(|byte| byte == b'#') => {
                line.style = theme.get(if mark.len() <= 2 { "heading" } else { "strong" });
                return (line, rest);
            }
            _ => return (line, source),
        };
        line.first_margin.push(theme.get("bullet"), &format!("{bullet} "));
        line.margin.push(Style::new(), &" ".repeat(bullet.chars().count() + 1));
        (line, rest.trim_start())
    }
}

fn indent_of(line: &str) -> usize {
    line.len() - line.trim_start_matches(' ').len()
}

fn is_rule(words: &str) -> bool {
    let only = |mark| words.chars().all(|c| c == mark || c == ' ') && words.matches(mark).count() >= 3;
    ['-', '*', '_'].into_iter().any(only)
}

/// The mark and the language of a line that opens a block of code.
fn opening_fence(line: &str) -> Option<(&str, &str)> {
    let line = line.trim();
    let info = line.trim_start_matches(line.chars().next().filter(|c| "`~".contains(*c))?);
    let mark = &line[..line.len() - info.len()];
    let language = info.trim().split([' ', ',', ':', '{']).next().unwrap_or_default();
    (mark.len() >= 3 && !info.contains('`')).then_some((mark, language))
}
