//! Small rules about text that several modules must agree on.

use std::borrow::Cow;

use sha2::{Digest, Sha256};

/// The most that one stream event, MCP message or batch row may hold.
pub const MESSAGE_LIMIT: usize = 16 << 20;

/// Bytes as text: UTF-8, or what a byte-order mark says. The mark is dropped, and invalid bytes become U+FFFD.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}

/// [`decode`] for a piece from within a file or a stream, where no bytes are a byte-order mark.
pub fn decode_piece(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode_without_bom_handling(bytes).0
}

/// `text` cut to `most` characters, with an ellipsis where it was cut.
pub fn shorten(text: &str, most: usize) -> String {
    match text.char_indices().nth(most) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// The first line that is not blank.
pub fn first_line(text: &str) -> &str {
    text.lines().map(str::trim).find(|line| !line.is_empty()).unwrap_or_default()
}

/// The line, counted from 1, that holds the byte at `offset`.
pub fn line_at(text: &str, offset: usize) -> usize {
    text.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1
}

/// `text` with every character that could drive a terminal, or hide or reorder text, spelled out.
pub fn escape_controls(text: &str) -> Cow<'_, str> {
    let is_unsafe = |c: char| {
        (c.is_control() && c != '\n' && c != '\t')
            || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{e0000}'..='\u{e007f}')
    };
    if !text.contains(is_unsafe) {
        return Cow::Borrowed(text);
    }
    let mut escaped = String::with_capacity(text.len());
    for c in text.replace("\r\n", "\n").chars() {
        if is_unsafe(c) { escaped.extend(c.escape_default()) } else { escaped.push(c) }
    }
    Cow::Owned(escaped)
}

/// The SHA-256 of `bytes`, in hexadecimal.
pub fn sha256(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// A short random name for a run, a call or a conversation.
pub fn random_id() -> String {
    format!("{:012x}", fastrand::u64(..1 << 48))
}

/// Whether `name` fits `pattern`, in which `*` stands for any text.
pub fn matches_pattern(pattern: &str, name: &str) -> bool {
    let Some((start, pattern)) = pattern.split_once('*') else { return pattern == name };
    let (middle, end) = pattern.rsplit_once('*').unwrap_or(("", pattern));
    let between = name.strip_prefix(start).and_then(|rest| rest.strip_suffix(end));
    between.and_then(|rest| middle.split('*').try_fold(rest, |rest, part| Some(rest.split_once(part)?.1))).is_some()
}

/// `name` in the letters that every provider accepts for tools and call ids.
pub fn wire_safe(name: &str) -> String {
    name.chars().map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' }).collect()
}

/// Replaces each `$name` or `$name[0]` for which `value_of` has a value, in one pass, so that values are never expanded.
pub fn substitute(template: &str, mut value_of: impl FnMut(&str) -> Option<String>) -> String {
    let mut pieces = template.split('$');
    let mut filled = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let word = piece.find(|c: char| !(c.is_alphanumeric() || c == '_')).unwrap_or(piece.len());
        let hyphenated = piece.find(|c: char| !(c.is_alphanumeric() || c == '_' || c == '-')).unwrap_or(piece.len());
        let indexed = piece[word..].starts_with('[').then(|| piece.find(']')).flatten().map_or(0, |end| end + 1);
        let mut ends = [indexed, hyphenated, word].into_iter().filter(|end| *end > 0);
        match ends.find_map(|end| Some((value_of(&piece[..end])?, end))) {
            Some((value, end)) => filled.extend([&value, &piece[end..]]),
            None => filled.extend(["$", piece]),
        }
    }
    filled
}

/// A JSON value as a person would write it in a sentence: strings bare, nothing for null.
pub fn plain(value: &serde_json::Value) -> String {
    match value {
        serde_json::Value::String(text) => text.clone(),
        serde_json::Value::Null => String::new(),
        other => other.to_string(),
    }
}

/// `text` within `lines` and `bytes`, keeping its head and tail. `dropped` bytes are already gone from its middle.
pub fn cap(text: &str, lines: usize, bytes: usize, dropped: usize) -> Cow<'_, str> {
    const ROOM_FOR_NOTE: usize = 100;
    if dropped == 0 && text.len() <= bytes && text.lines().count() <= lines {
        return Cow::Borrowed(text);
    }
    let (half_lines, half_bytes) = ((lines.saturating_sub(1) / 2).max(1), bytes.saturating_sub(ROOM_FOR_NOTE) / 2);
    let head: usize = text.split_inclusive('\n').take(half_lines).map(str::len).sum();
    let tail: usize = text.split_inclusive('\n').rev().take(half_lines).map(str::len).sum();
    let head_end = text.floor_char_boundary(head.min(half_bytes));
    let tail_start = text.ceil_char_boundary(text.len() - tail.min(half_bytes)).max(head_end);
    let omitted = tail_start - head_end + dropped;
    let head = text[..head_end].strip_suffix('\n').unwrap_or(&text[..head_end]);
    Cow::Owned(format!("{head}\n[output truncated: {omitted} bytes omitted here]\n{}", &text[tail_start..]))
}

/// A count with its noun.
pub fn counted(count: impl TryInto<u64>, noun: &str) -> String {
    let count = count.try_into().unwrap_or(u64::MAX);
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
