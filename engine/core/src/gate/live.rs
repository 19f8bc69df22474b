//! Text on its way to the user while it is still arriving. A key that spans two pieces is masked too.

use encoding_rs::{Decoder, UTF_8};

use crate::types::Secrets;

/// The most output that one event carries, and that is kept for a command that is interrupted.
const LONGEST_TAIL: usize = 16 << 10;

/// Holds back the end of the text for as long as it could be the start of a key.
#[derive(Default)]
pub struct Masker(String);

impl Masker {
    /// The text that is now safe to show.
    pub fn push(&mut self, piece: &str, keys: &Secrets) -> String {
        self.0.push_str(piece);
        keys.mask_in_place(&mut self.0);
        let held = self.0.split_off(self.0.len() - keys.unfinished_key(&self.0));
        std::mem::replace(&mut self.0, held)
    }

    pub fn finish(&mut self) -> String {
        std::mem::take(&mut self.0)
    }
}

/// The newest output of a running command.
pub struct LiveOutput {
    decoder: Decoder,
    masker: Masker,
    tail: String,
    /// How much of the end of `tail` has not been shown.
    unshown: usize,
    was_shown: bool,
}

impl Default for LiveOutput {
    fn default() -> Self {
        let decoder = UTF_8.new_decoder_without_bom_handling();
        Self { decoder, masker: Masker::default(), tail: String::new(), unshown: 0, was_shown: false }
    }
}

impl LiveOutput {
    pub fn push(&mut self, bytes: &[u8], keys: &Secrets) {
        let mut piece = String::with_capacity(self.decoder.max_utf8_buffer_length(bytes.len()).unwrap_or_default());
        let _ = self.decoder.decode_to_string(bytes, &mut piece, false);
        let safe = self.masker.push(&piece, keys);
        self.append(&safe);
    }

    fn append(&mut self, text: &str) {
        self.tail += text;
        self.tail.drain(..self.tail.ceil_char_boundary(self.tail.len().saturating_sub(LONGEST_TAIL)));
        self.unshown = (self.unshown + text.len()).min(self.tail.len());
    }

    /// What has come since the last look.
    pub fn take(&mut self) -> Option<String> {
        let start = self.tail.len() - std::mem::take(&mut self.unshown);
        self.was_shown |= start < self.tail.len();
        (start < self.tail.len()).then(|| self.tail[start..].into())
    }

    /// The rest, if the start was shown. A quick command's output is in its result alone.
    pub fn finish(&mut self) -> Option<String> {
        let held = self.masker.finish();
        self.append(&held);
        if self.was_shown { self.take() } else { None }
    }

    pub fn tail(&self) -> &str {
        &self.tail
    }
}
