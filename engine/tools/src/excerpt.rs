//! Chooses what to show of a text that is too long, and says where the rest is.

use std::collections::HashSet;
use std::fmt::Write;
use std::sync::LazyLock;

use regex::Regex;
use rhagent_core::text::shorten;

/// How test runners and compilers report a failure. Names such as `test_error_path` do not count.
static FAILURE: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?-u)FAIL|\b(?:ERROR|FATAL)\b|(?:[eE]rror|Exception|fatal)(?:\[\w+\]| TS\d+)?:|Traceback |panicked at|not ok |\b[1-9]\d* (?:failed|failing|errors?)\b";
    Regex::new(pattern).expect("the pattern is valid")
});

#[derive(Clone, Copy)]
pub struct Size {
    pub lines: usize,
    pub bytes: usize,
}

impl Size {
    pub fn holds(self, text: &str) -> bool {
        text.len() <= self.bytes && (text.len() <= self.lines || text.lines().count() <= self.lines)
    }

    /// A share of this size, though not so small as to be useless.
    pub fn divided_by(self, parts: usize) -> Self {
        let share = |whole: usize, least: usize| (whole / parts).max(whole.min(least));
        Self { lines: share(self.lines, 20), bytes: share(self.bytes, 1000) }
    }

    fn eighths(self, count: usize) -> Self {
        Self { lines: (self.lines / 8 * count + self.lines % 8 * count / 8), bytes: self.bytes / 8 * count }
    }
}

/// Which parts of a text matter most.
#[derive(Clone, Copy, PartialEq)]
pub enum Focus {
    Start,
    BothEnds,
    /// A command's output: its end, its first lines, and the failures between.
    Failures,
}

pub fn mentions_failure(text: &str) -> bool {
    FAILURE.is_match(text)
}

/// Parts of `text` within `size`. `whereabouts` tells where all of it is.
pub fn excerpt(text: &str, size: Size, focus: Focus, whereabouts: &str) -> String {
    const ROOM_FOR_NOTES: usize = 160;
    let bytes = size.bytes.saturating_sub(whereabouts.len() + ROOM_FOR_NOTES);
    let size = Size { lines: size.lines.saturating_sub(3), bytes };
    let (head, middle, tail) = match focus {
        Focus::Start => (8, 0, 0),
        Focus::BothEnds => (4, 0, 4),
        Focus::Failures => (1, 4, 3),
    };
    let head_end = head_of(text, size.eighths(head));
    let tail_with = |eighths| head_end + tail_of(&text[head_end..], size.eighths(eighths));
    // A run whose failures are all far from its end has little to say there.
    let (before, end) = text.split_at(tail_with(tail));
    let is_quiet = focus == Focus::Failures && !mentions_failure(end) && mentions_failure(&before[head_end..]);
    let tail_start = if is_quiet { tail_with(1) } else { before.len() };
    let line_at = |offset: usize| memchr::memchr_iter(b'\n', &text.as_bytes()[..offset]).count() + 1;
    let (first, last) = (line_at(head_end), line_at(tail_start.saturating_sub(1)));
    let gap = if head_end == 0 || text[..head_end].ends_with('\n') { "" } else { "\n" };
    let omitted = if first >= last { format!("part of line {first}") } else { format!("lines {first}-{last}") };
    let mut shown = format!("{}{gap}[output truncated: {omitted} omitted; {whereabouts}]\n", &text[..head_end]);
    if middle > 0 {
        shown += &failures(&text[head_end..tail_start], first, size.eighths(middle));
    }
    shown + &text[tail_start..]
}

/// Where the head ends: after a whole line, unless the first is too long.
fn head_of(text: &str, size: Size) -> usize {
    let within = &text[..text.floor_char_boundary(size.bytes)];
    let lines = within.split_inclusive('\n').take(size.lines).filter(|line| line.ends_with('\n'));
    Some(lines.map(str::len).sum()).filter(|end| *end > 0).unwrap_or(within.find('\n').unwrap_or(within.len()))
}

/// Where the tail starts: at a whole line, unless that would leave most of the room unused.
fn tail_of(text: &str, size: Size) -> usize {
    let earliest = text.ceil_char_boundary(text.len().saturating_sub(size.bytes));
    let lines = text[earliest..].split_inclusive('\n').rev().take(size.lines.max(1));
    let start = text.len() - lines.map(str::len).sum::<usize>();
    let is_mid_line = start > 0 && !text[..start].ends_with('\n');
    let next_line =
        text[start..].find('\n').map(|end| end + 1).filter(|length| is_mid_line && *length <= size.bytes / 2);
    start + next_line.unwrap_or(0)
}

/// The lines that report a failure, each with those around it if there is room. `text` starts at line `first`.
fn failures(text: &str, first: usize, size: Size) -> String {
    const LONGEST_LINE: usize = 200;
    const MAX_EXAMINED: usize = 2000;
    const MAX_FOLLOWING: usize = 6;
    // Of lines that differ only in their numbers, one is enough.
    let (mut shapes, mut found) = (HashSet::new(), Vec::new());
    let (mut from, mut number, mut examined) = (0, first, 0);
    while examined < MAX_EXAMINED
        && let Some(hit) = FAILURE.find_at(text, from)
    {
        let start = text[from..hit.start()].rfind('\n').map_or(from, |end| from + end + 1);
        number += memchr::memchr_iter(b'\n', &text.as_bytes()[from..start]).count();
        let end = text[start..].find('\n').map_or(text.len(), |end| start + end + 1);
        if shapes.insert(shorten(&text[start..end], LONGEST_LINE).replace(|it: char| it.is_ascii_digit(), "")) {
            found.push((number, start));
        }
        (from, number, examined) = (end, number + 1, examined + 1);
    }
    let listing = |count: usize, following: usize| {
        let (mut listed, mut next) = (String::new(), 0);
        for (number, start) in &found[..count] {
            for (line, number) in text[*start..].lines().zip(*number..).take(following + 1) {
                if number >= next {
                    let _ = writeln!(listed, "{number}:{}", shorten(line, LONGEST_LINE));
                    next = number + 1;
                }
            }
        }
        listed
    };
    let most = found.len().min(size.lines);
    let with_context = (0..=MAX_FOLLOWING).rev().map(|following| (most, following));
    let mut choices = with_context.chain((0..most).rev().map(|count| (count, 0)));
    match choices.find(|(count, following)| size.holds(&listing(*count, *following))) {
        None | Some((0, _)) => String::new(),
        Some((count, following)) => {
            let more = if examined == MAX_EXAMINED { "+" } else { "" };
            let part = if count < examined { format!(", {count} of {examined}{more}") } else { String::new() };
            format!("[errors in the part that was cut{part}:]\n{}[the end:]\n", listing(count, following))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_excerpt_is_within_its_size_and_names_the_lines_that_it_omits() {
        for seed in 0..1500 {
            let mut random = fastrand::Rng::with_seed(seed);
            let pieces = &["a", "語", "😀", "FAIL", "\n", "\n"][..random.usize(1..7)];
            let text: String = (0..random.usize(..3000)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            let size = Size { lines: random.usize(6..60), bytes: random.usize(300..2000) };
            let focus = [Focus::Start, Focus::BothEnds, Focus::Failures][random.usize(..3)];
            if size.holds(&text) {
                continue;
            }
            let shown = excerpt(&text, size, focus, "elsewhere");
            assert!(size.holds(&shown), "seed {seed}");
            let (head, rest) = shown.split_once("[output truncated: ").unwrap();
            let (omitted, rest) = rest.split_once(" omitted; elsewhere]\n").unwrap();
            let tail = rest.rsplit("[the end:]\n").next().unwrap();
            assert!(text.starts_with(head.trim_end()) && text.ends_with(tail), "seed {seed}");
            if let Some((first, last)) = omitted.strip_prefix("lines ").and_then(|it| it.split_once('-')) {
                let count = last.parse::<usize>().unwrap() - first.parse::<usize>().unwrap() + 1;
                assert!(head.lines().count() + count + tail.lines().count() >= text.lines().count(), "seed {seed}");
            }
        }
    }
}
