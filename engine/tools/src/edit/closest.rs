//! Shows the lines that come closest to text which is not in a file, so that the next try needs no read.

use rhagent_core::Error;
use rhagent_core::text::{decode_piece, shorten};

use super::text::Text;

const MAX_COMPARED: usize = 8;
const MAX_SHOWN: usize = 40;
const LONGEST_LINE: usize = 400;
/// How much of a large file is compared, around the first trace of the wanted text.
const MAX_SEARCHED: usize = 1 << 20;

/// The error that says `fault`, with the text that is most like `wanted`.
pub fn missed(fault: &str, text: &Text, wanted: &str, is_stale: bool) -> Error {
    let mut message = format!("{fault}{}", if is_stale { ", which has changed since you read it" } else { "" });
    if wanted.contains("[key hidden]") {
        message += ". [key hidden] only stands for a real key, so edit around it";
    }
    let mut traces: Vec<&str> = wanted.lines().map(str::trim).chain(wanted.split_whitespace()).take(64).collect();
    traces.sort_by_key(|trace| std::cmp::Reverse(trace.len()));
    let trace = traces.iter().find_map(|trace| memchr::memmem::find(&text.bytes, trace.as_bytes())).unwrap_or(0);
    let from =
        if text.bytes.len() > MAX_SEARCHED { text.line_start(trace.saturating_sub(MAX_SEARCHED / 2)) } else { 0 };
    let to = text.bytes.len().min(from + MAX_SEARCHED);
    let to = if to < text.bytes.len() { text.line_start(to) } else { to };
    let region = decode_piece(&text.bytes[from..to]);
    let lines: Vec<&str> = region.lines().collect();
    let compared: Vec<String> = wanted.lines().take(MAX_COMPARED).map(|it| shorten(it.trim(), 200)).collect();
    let likeness = |start: usize| -> f64 {
        let pairs = compared.iter().zip(&lines[start..]).filter(|(wanted, _)| !wanted.is_empty());
        pairs.map(|(wanted, line)| strsim::sorensen_dice(wanted, &shorten(line.trim(), 200))).sum()
    };
    let scored = (0..lines.len()).rev().map(|start| (likeness(start), start));
    if let Some((_, start)) = scored.max_by(|a, b| a.0.total_cmp(&b.0)).filter(|(score, _)| *score > 0.0) {
        message += ". The closest text is:";
        let shown = lines.iter().zip(text.line_at(from)..).skip(start).take(wanted.lines().count().min(MAX_SHOWN));
        message.extend(shown.map(|(line, number)| format!("\n{number}\t{}", shorten_between_words(line))));
    }
    Error::failed(message)
}

/// The result is masked later, which works only on a key that is whole.
fn shorten_between_words(line: &str) -> String {
    let is_in_word = |letter: char| letter.is_ascii_alphanumeric() || "-_.+/=~".contains(letter);
    match line.char_indices().nth(LONGEST_LINE) {
        Some((end, _)) => format!("{}…", line[..end].trim_end_matches(is_in_word)),
        None => line.into(),
    }
}
