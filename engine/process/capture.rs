//! Keeps the head and the tail of a child's output, so that memory is bounded while it is being read.

use std::collections::VecDeque;

use crate::types::Output;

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

    /// Takes what has been kept, as text. The gap in its middle is left for the cap on results to describe.
    pub fn take(&mut self) -> Output {
        let Self { mut head, tail, total, .. } = std::mem::replace(self, Self::new(self.keep));
        head.extend(tail);
        Output { dropped: total - head.len(), ..String::from_utf8_lossy(&head).into_owned().into() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::types::text::cap;

    #[test]
    fn capped_output_is_within_its_limits_and_accounts_for_every_byte() {
        for seed in 0..500 {
            let mut random = fastrand::Rng::with_seed(seed);
            let letters = &["a", "語", "é", "😀", "\n"][..random.usize(1..6)];
            let whole: String = (0..random.usize(..3000)).map(|_| letters[random.usize(..letters.len())]).collect();
            let (lines, bytes) = (random.usize(3..60), random.usize(200..2000));
            let mut capture = Capture::new(bytes);
            whole.as_bytes().chunks(random.usize(1..700)).for_each(|chunk| capture.push(chunk));
            let output = capture.take();
            let capped = cap(&output.text, lines, bytes, output.dropped);
            assert!(capped.len() <= bytes && capped.lines().count() <= lines, "seed {seed}");
            let Some((head, rest)) = capped.split_once("\n[output truncated: ") else {
                assert_eq!(capped, whole, "seed {seed}");
                continue;
            };
            let (omitted, tail) = rest.split_once(" bytes omitted here]\n").unwrap();
            assert!(whole.starts_with(head) && whole.ends_with(tail), "seed {seed}");
            // Each byte of a character that the gap splits may count as a replacement character, of three bytes.
            let counted = head.len() + omitted.parse::<usize>().unwrap() + tail.len();
            assert!((whole.len() - 1..=whole.len() + 8).contains(&counted), "seed {seed}");
        }
    }
}
