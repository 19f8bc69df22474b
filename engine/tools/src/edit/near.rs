//! Finds text that differs from a file's only in whitespace, quotes or dashes, and edits it in the file's own style.
//!
//! Whatever the edit does not change keeps the file's bytes.

use std::ops::Range;

use regex::bytes::Regex;
use similar::{Algorithm, DiffTag, capture_diff_slices};

use super::text::Text;

const BLANKS: &str = " \t\u{a0}\u{2009}\u{202f}\u{3000}";
/// Letters that count as the same. Each group has the plain one, then for quotes the opening and the closing one.
const ALIKE: [&str; 3] = ["'‘’", "\"“”„", "-‐‑–—−"];

pub fn note(path: &str, line: usize) -> String {
    format!("\n[matched {path}:{line} apart from whitespace or quotes, and kept the file's style]")
}

/// The first few places from `from` on that nearly hold `old`. With `whole_lines`, each starts at a line's start.
pub fn find(text: &Text, old: &str, from: usize, whole_lines: bool) -> Vec<Range<usize>> {
    let Some(pattern) = pattern(old, whole_lines) else { return Vec::new() };
    let (mut places, mut from) = (Vec::new(), from);
    while places.len() < 5
        && let Some(found) = pattern.find_at(&text.bytes, from)
    {
        // Places may overlap, so the search goes on from just past this one's first letter.
        let matched = rhagent_core::text::decode_piece(found.as_bytes());
        from = found.end().min(found.start() + (matched.len() - matched.trim_start().len()) + 1);
        // A place that begins a line takes in that line's indentation.
        let start = text.line_start(found.start());
        let begins_line = text.bytes[start..found.start()].iter().all(|byte| b" \t".contains(byte));
        places.push(if begins_line { start } else { found.start() }..found.end());
    }
    places
}

fn pattern(old: &str, whole_lines: bool) -> Option<Regex> {
    let blank = format!("[{BLANKS}]");
    let lines: Vec<Line> = old.split('\n').map(Line::new).collect();
    let mut pattern = match &lines[0] {
        _ if lines.iter().all(|line| line.body.is_empty()) => return None,
        // A carriage return that ends no line would put the two texts' lines out of step.
        _ if old.replace("\r\n", "").contains('\r') => return None,
        _ if whole_lines => format!("(?m:^){blank}*"),
        Line { indent: "", .. } | Line { body: "", .. } => String::new(),
        _ => format!("(?:(?m:^){blank}*|{blank}+)"),
    };
    // A loose match that splits a word, as `x = 1` does in `max = 10`, is not what was meant.
    let edge =
        |letter: Option<char>| if letter.is_some_and(|it| it.is_ascii_alphanumeric()) { r"(?-u:\b)" } else { "" };
    pattern += edge(old.chars().next());
    for (at, line) in lines.iter().enumerate() {
        if at > 0 {
            pattern += &format!("{blank}*\r?\n");
        }
        // After a final newline, the next line's indentation is not part of the place.
        if at > 0 && !(line.indent.is_empty() && line.body.is_empty()) {
            pattern += &format!("{blank}*");
        }
        for token in tokens(line.body) {
            pattern += &match ALIKE.iter().find(|group| token.starts_with(|letter| group.contains(letter))) {
                Some(group) => format!("[{}]", regex::escape(group)),
                None if token.starts_with(is_blank) => format!("{blank}+"),
                None => regex::escape(token),
            };
        }
    }
    if lines.last().is_some_and(|line| !line.trailing.is_empty()) {
        pattern += &format!("(?:{blank}+|(?mR:$))");
    }
    Regex::new(&(pattern + edge(old.chars().last()))).ok()
}

/// Puts `new` in a place that holds `old`, exactly or nearly.
pub fn replace(text: &mut Text, place: Range<usize>, old: &str, new: &str) {
    let found = rhagent_core::text::decode_piece(&text.bytes[place.clone()]).into_owned();
    let [found, old, new] = [&found, old, new].map(|text| text.split('\n').map(Line::new).collect::<Vec<_>>());
    let style = Style { begins_line: text.line_start(place.start) == place.start, found: &found, old: &old };
    let [old_keys, new_keys] = [&old, &new].map(|lines| lines.iter().map(Line::without_end).collect::<Vec<_>>());
    let mut lines = Vec::new();
    for change in capture_diff_slices(Algorithm::Myers, &old_keys, &new_keys) {
        let (tag, was, now) = change.as_tag_tuple();
        for (step, line) in new[now].iter().enumerate() {
            let at = was.start + step;
            lines.push(match tag {
                DiffTag::Equal => (found[at].without_end(), (at + 1 < found.len()).then_some(found[at].end)),
                _ if at < was.end => (style.changed(line, at, lines.is_empty()), None),
                _ => (style.added(line, was.end.saturating_sub(1), lines.is_empty()), None),
            });
        }
    }
    // What follows the place must stay at the depth where it was.
    let (last, count) = (old.len() - 1, lines.len());
    if new[count - 1].without_end().is_empty() {
        let keeps_indent = count == 1 && !old[last].body.is_empty() && old[0].indent.is_empty();
        lines[count - 1].0 = if keeps_indent { found[0].indent.into() } else { String::new() };
    }
    let mut edited = String::new();
    for (at, (line, end)) in lines.into_iter().enumerate() {
        edited += &line;
        if at + 1 < count {
            edited += end.map_or(text.newline, |end| if end.is_empty() { "\n" } else { "\r\n" });
        }
    }
    text.replace(place, &edited);
}

struct Line<'a> {
    indent: &'a str,
    body: &'a str,
    trailing: &'a str,
    /// A carriage return, or nothing.
    end: &'a str,
}

impl<'a> Line<'a> {
    fn new(line: &'a str) -> Self {
        let (line, end) = line.split_at(line.len() - usize::from(line.ends_with('\r')));
        let (indent, rest) = line.split_at(line.len() - line.trim_start_matches(is_blank).len());
        let (body, trailing) = rest.split_at(rest.trim_end_matches(is_blank).len());
        Self { indent, body, trailing, end }
    }

    fn without_end(&self) -> String {
        [self.indent, self.body, self.trailing].concat()
    }
}

fn is_blank(letter: char) -> bool {
    BLANKS.contains(letter)
}

/// Each word, each run of blanks and each other letter. Texts that nearly match have their tokens in step.
fn tokens(mut text: &str) -> Vec<&str> {
    let mut tokens = Vec::new();
    while let Some(first) = text.chars().next() {
        let same_run = [is_blank, char::is_alphanumeric].into_iter().find(|is_in_run| is_in_run(first));
        let length = same_run.map_or(first.len_utf8(), |run| text.len() - text.trim_start_matches(run).len());
        tokens.push(&text[..length]);
        text = &text[length..];
    }
    tokens
}

/// How the file writes what the model wrote another way. `found` and `old` have their lines in step.
struct Style<'a> {
    found: &'a [Line<'a>],
    old: &'a [Line<'a>],
    begins_line: bool,
}

impl Style<'_> {
    /// A line that takes the place of line `at`.
    fn changed(&self, line: &Line, at: usize, is_first: bool) -> String {
        let (found, old) = (&self.found[at], &self.old[at]);
        let (theirs, was, now) = (tokens(found.body), tokens(old.body), tokens(line.body));
        let mut body = String::new();
        for change in capture_diff_slices(Algorithm::Myers, &was, &now) {
            let (tag, from, to) = change.as_tag_tuple();
            body += &theirs.get(from).filter(|_| tag == DiffTag::Equal).unwrap_or(&now[to]).concat();
        }
        let trailing = if line.trailing == old.trailing && !body.is_empty() { found.trailing } else { line.trailing };
        [&self.indent(line, at, is_first), &self.quoted(body), trailing].concat()
    }

    /// A new line near line `at`.
    fn added(&self, line: &Line, at: usize, is_first: bool) -> String {
        [&self.indent(line, at, is_first), &self.quoted(line.body.into()), line.trailing].concat()
    }

    /// The indentation that means in the file what `line`'s means beside the old text.
    fn indent(&self, line: &Line, near: usize, is_first: bool) -> String {
        let pair = |at: usize| (self.old[at].indent, self.found[at].indent);
        let filled = (0..self.old.len()).filter(|at| !self.old[*at].body.is_empty());
        let mut known: Vec<usize> = filled.filter(|at| *at > 0 || self.begins_line).collect();
        if is_first && !self.old[0].body.is_empty() && line.indent == self.old[0].indent && !line.body.is_empty() {
            return self.found[0].indent.into();
        }
        // Old text often starts at its first letter. If the other lines are right, that says nothing of depth.
        if known.len() > 1
            && known[0] == 0
            && pair(0).0.is_empty()
            && known[1..].iter().all(|at| pair(*at).0 == pair(*at).1)
        {
            known.remove(0);
        }
        if line.body.is_empty() && line.indent.is_empty() || known.iter().all(|at| pair(*at).0 == pair(*at).1) {
            return line.indent.into();
        }
        known.sort_by_key(|at| (pair(*at).0 != line.indent, at.abs_diff(near)));
        let (given, real) = pair(known[0]);
        if given == line.indent {
            return real.into();
        }
        let width = |indent: &str| indent.chars().count() as f64;
        let first_blank = |lines: &[Line]| lines.iter().find_map(|line| line.indent.chars().next());
        let ours = first_blank(self.old).or(line.indent.chars().next()).unwrap_or(' ');
        let theirs = first_blank(self.found).unwrap_or(ours);
        // The size of one level, on each side, shows in two lines of different depth.
        let step = |at: &usize| (width(pair(*at).1) - width(real)) / (width(pair(*at).0) - width(given));
        let measured = known.iter().map(step).find(|scale| scale.is_finite() && *scale > 0.0);
        let scale = match (ours, theirs) {
            _ if let Some(scale) = measured.filter(|_| ours == theirs || !pair(0).0.is_empty()) => scale,
            _ if ours == theirs => 1.0,
            _ if !given.is_empty() && !real.is_empty() && !pair(0).0.is_empty() => width(real) / width(given),
            (_, '\t') => 0.25,
            _ => 4.0,
        };
        let change = (width(line.indent) - width(given)) * scale;
        let depth = width(real) + change.abs().ceil().copysign(change);
        theirs.to_string().repeat(depth.max(0.0) as usize)
    }

    /// Where the file had one style for every quote of a kind and the model another, new quotes follow the file.
    fn quoted(&self, mut body: String) -> String {
        for group in &ALIKE[..2] {
            let mut letters = group.chars();
            let [plain, opening, closing] = std::array::from_fn(|_| letters.next().unwrap_or_default());
            let are_plain = |lines: &[Line]| -> Vec<bool> {
                let quotes = lines.iter().flat_map(|line| line.body.chars()).filter(|it| group.contains(*it));
                quotes.map(|it| it == plain).collect()
            };
            let (theirs, ours) = (are_plain(self.found), are_plain(self.old));
            if theirs == ours {
                continue;
            } else if !theirs.contains(&false) {
                body = body.replace([opening, closing], &plain.to_string());
            } else if !theirs.contains(&true) && !self.found.iter().any(|line| line.body.contains('„')) {
                let before = std::iter::once(' ').chain(body.chars());
                let curl = |(letter, before): (char, char)| match letter == plain {
                    true if is_blank(before) || "([{<=—".contains(before) => opening,
                    true => closing,
                    false => letter,
                };
                body = body.chars().zip(before).map(curl).collect();
            }
        }
        body
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Lines at the given depths, indented by `unit` after `margin` levels.
    fn laid_out(lines: &[(usize, String)], unit: &str, margin: usize, end: &str) -> String {
        lines.iter().map(|(depth, body)| format!("{}{body}{end}", unit.repeat(depth + margin))).collect()
    }

    #[test]
    fn an_edit_in_another_style_gives_what_it_would_have_in_the_files_own() {
        let units = ["\t", "  ", "    "];
        for seed in 0..400 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut old: Vec<_> =
                (0..random.usize(2..6)).map(|n| (1 + random.usize(..3), format!("f({n}, x)"))).collect();
            old[1].0 = old[0].0 + 1;
            let mut new = old.clone();
            for n in 0..random.usize(1..4) {
                let (at, line) = (random.usize(..new.len()), (1 + random.usize(..4), format!("g({n}, y)")));
                match random.u8(..3) {
                    0 => new[at] = line,
                    1 if new.len() > 1 => drop(new.remove(at)),
                    _ => new.insert(at + random.usize(..2), line),
                }
            }
            let (theirs, ours, margin) = (units[random.usize(..3)], units[random.usize(..3)], random.usize(..3));
            let end = ["\n", "\r\n"][random.usize(..2)];
            let file = |lines| format!("top{end}{}{theirs}bottom{end}", laid_out(lines, theirs, margin, end));
            let mut text = Text::decode(file(&old).as_bytes()).unwrap();
            let [given, wanted] = [&old, &new].map(|lines| laid_out(lines, ours, 0, "\n"));
            let [place] = &find(&text, &given, 0, random.bool())[..] else { panic!("seed {seed}") };
            replace(&mut text, place.clone(), &given, &wanted);
            assert_eq!(String::from_utf8(text.bytes).unwrap(), file(&new), "seed {seed}");
        }
    }

    #[test]
    fn any_near_match_can_be_replaced_and_replacing_it_by_itself_changes_nothing() {
        let pieces = ["a", "é", " ", "\t", "\u{a0}", "\n", "\r\n", "\r", "'", "’", "—", "-"];
        let mut matched = 0;
        for seed in 0..1500 {
            let mut random = fastrand::Rng::with_seed(seed);
            let [file, old, new]: [String; 3] =
                [200, 5, 8].map(|most| (0..random.usize(..most)).map(|_| pieces[random.usize(..12)]).collect());
            let text = || Text::decode(file.as_bytes()).unwrap();
            for place in find(&text(), &old, 0, random.bool()) {
                let (mut same, mut other) = (text(), text());
                replace(&mut same, place.clone(), &old, &old);
                replace(&mut other, place, &old, &new);
                assert_eq!(String::from_utf8(same.bytes).unwrap(), file, "seed {seed}: {old:?}");
                assert!(String::from_utf8(other.bytes).is_ok(), "seed {seed}");
                matched += 1;
            }
        }
        assert!(matched > 500);
    }
}
