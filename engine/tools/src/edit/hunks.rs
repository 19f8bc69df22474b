//! The hunks of a patch, and how each finds its place in a file with no line numbers to go by.

use std::ops::Range;

use rhagent_core::Result;

use super::text::Text;
use super::{closest, near};

#[derive(Default)]
pub struct Hunk<'a> {
    /// Lines that come above it, such as its class and then its function.
    anchors: Vec<&'a str>,
    /// Whole lines, each with its newline.
    pub old: String,
    pub new: String,
    is_at_end: bool,
}

impl<'a> Hunk<'a> {
    pub fn is_empty(&self) -> bool {
        self.old.is_empty() && self.new.is_empty()
    }

    /// Adds one line, which comes after `empty` empty ones. The error says what was expected.
    pub fn read_line(&mut self, line: &'a str, empty: usize) -> Result<(), &'static str> {
        if let Some(anchor) = line.strip_prefix("@@") {
            // The line numbers of a unified diff's `@@ -1,3 +1,4 @@` are seldom right, and are passed over.
            let numbered = anchor.split_once("@@").filter(|(numbers, _)| numbers.trim_start().starts_with('-'));
            let anchor = numbered.map_or(anchor.trim_end().trim_end_matches("@@"), |(_, rest)| rest).trim();
            self.anchors.extend(Some(anchor).filter(|it| !it.is_empty()));
            return Ok(());
        }
        let (in_old, in_new) = match line.as_bytes()[0] {
            b' ' => (true, true),
            b'-' => (true, false),
            b'+' => (false, true),
            _ if line.trim_end() == "*** End of File" => {
                self.is_at_end = true;
                return Ok(());
            }
            _ if line.starts_with("\\ No newline") => return Ok(()),
            _ => return Err("each line of a hunk starts with a space, + or -"),
        };
        let context = "\n".repeat(if self.is_empty() { 0 } else { empty });
        for (text, belongs) in [(&mut self.old, in_old), (&mut self.new, in_new)] {
            *text += &context;
            if belongs {
                text.extend([&line[1..], "\n"]);
            }
        }
        Ok(())
    }

    /// The last anchor's line. `None` if there is none, or one of them is not there.
    fn anchor(&self, text: &Text, from: usize) -> Option<Range<usize>> {
        let find = |from: usize, is_it: &dyn Fn(&[u8]) -> bool| {
            lines_from(text, from).find(|line| is_it(text.bytes[line.clone()].trim_ascii()))
        };
        let next = |above: Range<usize>, anchor: &&str| {
            let (same, begins) = (|it: &[u8]| it == anchor.as_bytes(), |it: &[u8]| it.starts_with(anchor.as_bytes()));
            // A later hunk may name the same function as the one before it.
            find(above.end, &same).or_else(|| find(0, &same)).or_else(|| find(above.end, &begins))
        };
        self.anchors.iter().try_fold(from..from, next).filter(|_| !self.anchors.is_empty())
    }

    /// Each place from `from` on that holds the old lines, whatever their line ends.
    fn exact_places(&self, text: &Text, from: usize) -> impl Iterator<Item = Range<usize>> {
        lines_from(text, from).filter_map(move |first| {
            let end = self.old.lines().try_fold(first.start, |at, line| {
                let rest = text.bytes[at..].strip_prefix(line.as_bytes())?;
                let end = ["\n", "\r\n"].into_iter().find(|end| rest.starts_with(end.as_bytes()))?;
                Some(at + line.len() + end.len())
            })?;
            Some(first.start..end)
        })
    }

    /// The hunk's place, and whether the lines there are exactly its own. `after` is where the hunk before it ended.
    fn place(&self, text: &Text, after: usize, may_be_near: bool) -> Result<(Range<usize>, bool), &'static str> {
        let (anchor, length) = (self.anchor(text, after), text.bytes.len());
        let is_lost = anchor.is_none() && !self.anchors.is_empty();
        if self.old.is_empty() {
            let at = anchor.filter(|_| !self.is_at_end).map_or(length, |line| line.end);
            return if is_lost { Err("has an @@ line that was not found") } else { Ok((at..at, true)) };
        }
        let from = anchor.map_or(after, |line| line.start);
        let is_allowed = |place: &Range<usize>| !self.is_at_end || text.bytes[place.end..].trim_ascii().is_empty();
        // Hunks come in order, so the next exact place is the one. Any other must be the only one.
        let in_order = [from.max(after), from].into_iter().find_map(|it| self.exact_places(text, it).find(is_allowed));
        if let Some(place) = in_order.filter(|_| !is_lost) {
            return Ok((place, true));
        }
        let searches = [(from, false, may_be_near && !is_lost), (0, true, true), (0, false, may_be_near)];
        for (from, is_exact, _) in searches.into_iter().filter(|(.., applies)| *applies) {
            let mut places = match is_exact {
                true => self.exact_places(text, from).take(2).collect(),
                false => near::find(text, &self.old, from, true),
            };
            if places.len() > 1 && places.iter().any(is_allowed) {
                places.retain(is_allowed);
            }
            match &places[..] {
                [] => {}
                [only] => return Ok((only.clone(), is_exact)),
                _ => return Err("needs more context, since it fits several places"),
            }
        }
        Err("was not found")
    }
}

fn lines_from(text: &Text, from: usize) -> impl Iterator<Item = Range<usize>> {
    memchr::memchr_iter(b'\n', &text.bytes[from..])
        .scan(from, move |start, end| Some(std::mem::replace(start, from + end + 1)..from + end + 1))
}

/// Applies each hunk in turn. Returns a note for each that did not match exactly.
pub fn apply(hunks: &[Hunk], text: &mut Text, path: &str, is_stale: bool) -> Result<String> {
    // Hunks are whole lines, so a last line with no end is lent one.
    let newline = text.newline.as_bytes();
    let lacks_end = text.bytes.last().is_some_and(|last| *last != b'\n');
    text.bytes.extend(newline.iter().filter(|_| lacks_end));
    let (mut after, mut notes) = (0, String::new());
    for (hunk, number) in hunks.iter().zip(1..) {
        text.check_encodable(path, &hunk.new)?;
        let (place, is_exact) = hunk.place(text, after, !is_stale).map_err(|why| {
            let fault = format!("hunk {number} {why} in {path}");
            let wanted = if hunk.old.is_empty() { hunk.anchors.join("\n") } else { hunk.old.clone() };
            closest::missed(&fault, text, &wanted, is_stale)
        })?;
        if !is_exact {
            notes += &near::note(path, text.line_at(place.start));
        }
        let rest = text.bytes.len() - place.end;
        near::replace(text, place, &hunk.old, &hunk.new);
        after = text.bytes.len() - rest;
    }
    if lacks_end && text.bytes.ends_with(newline) {
        text.bytes.truncate(text.bytes.len() - newline.len());
    }
    Ok(notes)
}
