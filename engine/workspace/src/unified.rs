//! A change as a unified diff, at a cost that follows the size of the change and not of the file.

use std::fmt::Write;
use std::ops::Range;
use std::time::Duration;

use rhagent_core::text::decode_piece;

const CONTEXT_LINES: usize = 3;
/// Comparing takes many times the memory of the text.
const MAX_COMPARED: usize = 2 << 20;

pub fn unified(path: &str, old: &[u8], new: &[u8]) -> String {
    let (start, same_end) = differing_lines(old, new);
    let start = memchr::memrchr_iter(b'\n', &old[..start]).nth(CONTEXT_LINES).map_or(0, |end| end + 1);
    let following = &old[old.len() - same_end..];
    let context = memchr::memchr_iter(b'\n', following).nth(CONTEXT_LINES - 1).map_or(same_end, |end| end + 1);
    let skipped = memchr::memchr_iter(b'\n', &old[..start]).count();
    let [old, new] = [old, new].map(|bytes| &bytes[start..bytes.len() - same_end + context]);
    let is_cut = old.len().max(new.len()) > MAX_COMPARED;
    let [old, new] = [old, new].map(|bytes| match bytes.get(..MAX_COMPARED).filter(|it| it.len() < bytes.len()) {
        Some(first) => decode_piece(&first[..memchr::memrchr(b'\n', first).map_or(0, |end| end + 1)]),
        None => decode_piece(bytes),
    });

    let lines = similar::TextDiff::configure().timeout(Duration::from_millis(200)).diff_lines(&*old, &*new);
    let mut unified = lines.unified_diff();
    let mut text = String::new();
    for hunk in unified.context_radius(CONTEXT_LINES).iter_hunks() {
        let (Some(first), Some(last)) = (hunk.ops().first(), hunk.ops().last()) else { continue };
        let (was, now) = (first.old_range().start..last.old_range().end, first.new_range().start..last.new_range().end);
        // A last hunk that reaches the cut shows the cut, and no change.
        if is_cut && !text.is_empty() && (was.end == old.lines().count() || now.end == new.lines().count()) {
            break;
        }
        let body = hunk.to_string();
        let body = body.split_once('\n').unwrap_or_default().1;
        let _ = write!(text, "@@ -{} +{} @@\n{body}", numbered(was, skipped), numbered(now, skipped));
    }
    if is_cut {
        text += "[the rest of the change is too large to show]\n";
    }
    if text.is_empty() { text } else { format!("--- {path}\n+++ {path}\n{text}") }
}

fn numbered(lines: Range<usize>, skipped: usize) -> String {
    match lines.len() {
        1 => format!("{}", skipped + lines.start + 1),
        0 => format!("{},0", skipped + lines.start),
        count => format!("{},{count}", skipped + lines.start + 1),
    }
}

/// How many bytes two texts share at their start, and then at their end, in whole lines.
fn differing_lines(old: &[u8], new: &[u8]) -> (usize, usize) {
    const BLOCK: usize = 4096;
    let alike = |(a, b): &(&[u8], &[u8])| a == b && a.len() == BLOCK;
    let mut start = old.chunks(BLOCK).zip(new.chunks(BLOCK)).take_while(alike).count() * BLOCK;
    start += old[start..].iter().zip(&new[start..]).take_while(|(a, b)| a == b).count();
    let start = memchr::memrchr(b'\n', &old[..start]).map_or(0, |end| end + 1);
    let (old, new) = (&old[start..], &new[start..]);
    let mut end = old.rchunks(BLOCK).zip(new.rchunks(BLOCK)).take_while(alike).count() * BLOCK;
    end += old.iter().rev().zip(new.iter().rev()).skip(end).take_while(|(a, b)| a == b).count();
    (start, memchr::memchr(b'\n', &old[old.len() - end..]).map_or(0, |first| end - first - 1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_the_diff_of_the_whole_files() {
        for seed in 0..500 {
            let mut random = fastrand::Rng::with_seed(seed);
            let lines: Vec<String> = (0..random.usize(..40)).map(|number| format!("line {number}\n")).collect();
            let mut changed = lines.clone();
            for number in 0..random.usize(..4) {
                let at = random.usize(..=changed.len());
                let new = (0..random.usize(..3)).map(|it| format!("line {number}.{it}\n"));
                changed.splice(at..(at + random.usize(..3)).min(changed.len()), new.collect::<Vec<_>>());
            }
            let [old, new] = [lines, changed]
                .map(|it| it.concat())
                .map(|it| if random.u8(..4) == 0 { it.trim_end().into() } else { it });
            let whole = similar::TextDiff::from_lines(&old, &new).unified_diff().header("a", "a").to_string();
            assert_eq!(unified("a", old.as_bytes(), new.as_bytes()), whole, "seed {seed}");
        }
    }
}
