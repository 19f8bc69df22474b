//! Keeps the head and the tail of a child's output, so that memory is bounded while it is being read.

use std::collections::VecDeque;

use rhagent_core::Output;
use rhagent_core::text::decode_piece;

const LONGEST_WORD: usize = 4096;

pub struct Capture {
    /// How many bytes to keep at each end.
    keep: usize,
    head: Vec<u8>,
    tail: VecDeque<u8>,
    pub total: usize,
}

impl Capture {
    pub fn new(keep: usize) -> Self {
        Self { keep, head: Vec::new(), tail: VecDeque::new(), total: 0 }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.total += bytes.len();
        let (head, tail) = bytes.split_at((self.keep - self.head.len()).min(bytes.len()));
        self.head.extend_from_slice(head);
        self.tail.extend(tail);
        self.tail.drain(..self.tail.len().saturating_sub(self.keep));
    }

    /// What has been kept of the bytes after the first `seen`.
    pub fn since(&self, seen: usize) -> Vec<u8> {
        let in_tail = self.tail.len().saturating_sub(self.total.saturating_sub(seen));
        let mut bytes = self.head.get(seen..).unwrap_or_default().to_vec();
        bytes.extend(self.tail.range(in_tail..));
        bytes
    }

    /// Takes what has been kept, as text, with a line that marks any gap.
    pub fn take(&mut self) -> Output {
        let Self { mut head, tail, total, keep } = std::mem::replace(self, Self::new(self.keep));
        let mut tail = Vec::from(tail);
        let mut dropped = total - head.len() - tail.len();
        if dropped > 0 {
            // The gap takes the words that it splits, since half of a key could not be masked.
            let in_word = |byte: &&u8| !byte.is_ascii_whitespace();
            let longest = LONGEST_WORD.min(keep / 4);
            head.truncate(head.len() - head.iter().rev().take(longest).take_while(in_word).count());
            tail.drain(..tail.iter().take(longest).take_while(in_word).count());
            dropped = total - head.len() - tail.len();
            head.extend(format!("\n[{dropped} bytes were not kept]\n").bytes());
        }
        head.append(&mut tail);
        Output { dropped, ..decode_piece(&head).into_owned().into() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_capture_accounts_for_every_byte_and_splits_no_word() {
        for seed in 0..500 {
            let mut random = fastrand::Rng::with_seed(seed);
            let words = ["word ", "語é😀 ", "line\n"];
            let whole: String = (0..random.usize(..900)).map(|_| words[random.usize(..words.len())]).collect();
            let mut capture = Capture::new(random.usize(200..2000));
            whole.as_bytes().chunks(random.usize(1..700)).for_each(|chunk| capture.push(chunk));
            let seen = whole.len().saturating_sub(random.usize(..200));
            assert_eq!(capture.since(seen), whole.as_bytes()[seen..], "seed {seed}");
            let Output { text, dropped, .. } = capture.take();
            let Some((head, tail)) = text.split_once(&format!("\n[{dropped} bytes were not kept]\n")) else {
                assert_eq!(text, whole, "seed {seed}");
                continue;
            };
            assert!(whole.starts_with(head) && whole.ends_with(tail), "seed {seed}");
            assert!(head.ends_with([' ', '\n']) && tail.starts_with([' ', '\n']), "seed {seed}");
            assert_eq!(head.len() + dropped + tail.len(), whole.len(), "seed {seed}");
        }
    }
}
