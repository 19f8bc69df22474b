//! A file's text apart from the way that it is stored, so that an edit can store it the same way again.

use std::borrow::Cow;
use std::ops::Range;

use encoding_rs::{Encoding, UTF_8, UTF_16LE};
use rhagent_core::text::decode_piece;
use rhagent_core::{Error, Result};

pub struct Text {
    /// UTF-8 with no byte-order mark, or else the bytes of an older encoding, of which only ASCII is understood.
    pub bytes: Vec<u8>,
    /// The encoding that the file's byte-order mark names.
    marked: Option<&'static Encoding>,
    /// The end of most of its lines.
    pub newline: &'static str,
}

impl Text {
    /// `None` for a binary file.
    pub fn decode(stored: &[u8]) -> Option<Self> {
        let (marked, body) = split_mark(stored);
        let bytes: Vec<u8> = match marked.filter(|encoding| *encoding != UTF_8) {
            Some(wide) => wide.decode_without_bom_handling_and_without_replacement(body)?.into_owned().into(),
            None => body.into(),
        };
        let count = |needle: &str| memchr::memmem::find_iter(&bytes, needle).count();
        let newline = if bytes.contains(&b'\r') && count("\r\n") * 2 > count("\n") { "\r\n" } else { "\n" };
        (!bytes.contains(&0)).then_some(Self { bytes, marked, newline })
    }

    /// Stored bytes as near to UTF-8 as they can be had, with no copy in the usual case.
    pub fn readable(stored: &[u8]) -> Cow<'_, [u8]> {
        match split_mark(stored) {
            (Some(wide), body) if wide != UTF_8 => wide.decode_without_bom_handling(body).0.as_bytes().to_vec().into(),
            (_, body) => body.into(),
        }
    }

    pub fn encode(mut self) -> Vec<u8> {
        let Some(encoding) = self.marked else { return self.bytes };
        self.bytes.splice(..0, "\u{feff}".bytes());
        if encoding == UTF_8 {
            return self.bytes;
        }
        let in_order = if encoding == UTF_16LE { u16::to_le_bytes } else { u16::to_be_bytes };
        decode_piece(&self.bytes).encode_utf16().flat_map(in_order).collect()
    }

    pub fn has_mark(&self) -> bool {
        self.marked.is_some()
    }

    /// `text` with this file's line ends.
    pub fn with_newlines(&self, text: &str) -> String {
        if self.newline == "\n" { text.into() } else { text.replace("\r\n", "\n").replace('\n', self.newline) }
    }

    /// Refuses text that would have to be in an encoding which is not known.
    pub fn check_encodable(&self, path: &str, text: &str) -> Result<()> {
        if text.is_ascii() || str::from_utf8(&self.bytes).is_ok() {
            return Ok(());
        }
        let remedy = "edit around the other characters, or convert it with iconv";
        Err(Error::failed(format!("{path} is not UTF-8, so only ASCII text can be written to it safely; {remedy}")))
    }

    pub fn replace(&mut self, range: Range<usize>, new: &str) {
        self.bytes.reserve_exact(new.len().saturating_sub(range.len()));
        self.bytes.splice(range, new.bytes());
    }

    /// The number of the line that holds the byte at `offset`.
    pub fn line_at(&self, offset: usize) -> usize {
        memchr::memchr_iter(b'\n', &self.bytes[..offset]).count() + 1
    }

    /// Where the line that holds the byte at `offset` starts.
    pub fn line_start(&self, offset: usize) -> usize {
        memchr::memrchr(b'\n', &self.bytes[..offset]).map_or(0, |end| end + 1)
    }

    /// The first few of some places, for a message.
    pub fn name_lines(&self, offsets: impl Iterator<Item = usize>) -> String {
        let mut lines: Vec<String> = offsets.take(5).map(|offset| self.line_at(offset).to_string()).collect();
        lines.dedup();
        format!("line{} {}", if lines.len() == 1 { "" } else { "s" }, lines.join(", "))
    }
}

fn split_mark(stored: &[u8]) -> (Option<&'static Encoding>, &[u8]) {
    Encoding::for_bom(stored).map_or((None, stored), |(encoding, length)| (Some(encoding), &stored[length..]))
}
