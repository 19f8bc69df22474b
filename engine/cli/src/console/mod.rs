//! Writes to the standard streams. A closed pipe never panics, and text never drives a terminal.

use std::fmt::Display;
use std::io::{IsTerminal, Write};
use std::sync::{LazyLock, OnceLock};

use rhagent_core::script::Stream;

pub use rhagent_core::text::counted;
use rhagent_core::text::escape_controls;
use rhagent_core::text::first_line;
use rhagent_core::text::shorten;
use serde::Serialize;
use tokio_util::sync::CancellationToken;
use unicode_width::UnicodeWidthStr;

pub static STDOUT_IS_TERMINAL: LazyLock<bool> = LazyLock::new(|| std::io::stdout().is_terminal());
/// Cancelled once stdout cannot be written, since there is then no point in going on.
pub static STDOUT_CLOSED: LazyLock<CancellationToken> = LazyLock::new(CancellationToken::new);
pub static STDOUT_FAULT: OnceLock<std::io::Error> = OnceLock::new();

/// Writes to stdout. Only a terminal gets control characters spelled out, so that a pipe gets the text itself.
pub fn write_out(text: &str) {
    write_raw(&if *STDOUT_IS_TERMINAL { escape_controls(text) } else { text.into() });
}

/// Writes to stdout with nothing escaped.
pub fn write_raw(text: &str) {
    let mut stdout = std::io::stdout().lock();
    if let Err(error) = stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        let _ = STDOUT_FAULT.set(error);
        STDOUT_CLOSED.cancel();
    }
}

/// Writes a line to stdout.
pub fn out(line: impl Display) {
    write_out(&format!("{line}\n"));
}

pub fn out_json(value: &impl Serialize) {
    out(serde_json::to_string(value).unwrap_or_default());
}

pub fn write_err(text: &str) {
    // With stderr gone there is nobody left to tell.
    let _ = std::io::stderr().write_all(escape_controls(text).as_bytes());
}

/// Writes a line to stderr.
pub fn note(line: impl Display) {
    write_err(&format!("{line}\n"));
}

/// Where a script's `print` and `log` go.
pub fn print(stream: Stream, line: &str) {
    if stream == Stream::Out { out(line) } else { note(line) }
}

/// Prints rows in aligned columns, one line each.
pub fn table<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) {
    columns(rows).into_iter().for_each(out);
}

/// A line for each row, with its cells in aligned columns. An empty column takes no room.
pub fn columns(rows: impl IntoIterator<Item = impl IntoIterator<Item = String>>) -> Vec<String> {
    let cell = |text: String| escape_controls(&shorten(first_line(&text), 100)).into_owned();
    let rows: Vec<Vec<String>> = rows.into_iter().map(|row| row.into_iter().map(cell).collect()).collect();
    let width_of = |column| rows.iter().filter_map(|row| row.get(column)).map(|it: &String| it.width()).max();
    let widths: Vec<usize> = (0..).map_while(width_of).collect();
    let line = |row: &Vec<String>| {
        let cells = row.iter().zip(&widths).filter(|(_, width)| **width > 0);
        let padded: Vec<_> = cells.map(|(cell, width)| format!("{cell}{}", " ".repeat(width - cell.width()))).collect();
        padded.join("  ").trim_end().to_owned()
    };
    rows.iter().map(line).collect()
}
