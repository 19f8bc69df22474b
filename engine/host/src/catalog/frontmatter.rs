//! Reads the frontmatter of a Markdown file as people write it, which is often not quite YAML.
//!
//! Each top-level entry is parsed alone and only when asked for, so a fault in one never hides another.

use rhagent_config::disk::MAX_DEPTH;
use rhagent_core::{Error, Result};
use serde_json::Value;

/// These start an entry whatever their letter case.
const KNOWN_KEYS: [&str; 8] =
    ["name", "description", "tools", "model", "args", "disallowedtools", "maxturns", "maxsteps"];
/// These start a line of an example inside a description.
const DIALOGUE: [&str; 6] = ["user", "assistant", "commentary", "context", "example", "examples"];

pub struct Frontmatter<'a> {
    entries: Vec<Entry>,
    pub body: &'a str,
}

struct Entry {
    key: String,
    line: usize,
    /// Everything after the colon, up to the next entry.
    raw: String,
}

/// `None` when the text has no frontmatter.
pub fn parse(text: &str) -> Result<Option<Frontmatter<'_>>> {
    let mut lines = text.split_inclusive('\n').zip(1..).scan(0, |end, (line, number)| {
        *end += line.len();
        Some((line.trim_end(), number, *end))
    });
    let Some(("---", opening, _)) = lines.find(|(line, ..)| !line.is_empty()) else { return Ok(None) };
    let (mut entries, mut indent) = (Vec::<Entry>::new(), None);
    // The description's place in `entries` and where its text starts, until a key that we know follows it.
    let mut open_description: Option<(usize, usize)> = None;
    for (line, number, end) in lines {
        if line == "---" {
            return Ok(Some(Frontmatter { entries, body: text[end..].trim_start_matches('\n').trim_end() }));
        }
        if entries.is_empty() && (line.is_empty() || line.trim_start().starts_with('#')) {
            continue;
        }
        let indent = *indent.get_or_insert(&line[..line.len() - line.trim_start().len()]);
        let line = line.strip_prefix(indent).unwrap_or(line);
        // A dialogue shows that the `note: …` lines before it were prose too.
        if let Some((at, start)) =
            open_description.filter(|_| line.starts_with("user:") || line.starts_with("assistant:"))
            && entries.len() > at + 1
        {
            entries.truncate(at + 1);
            entries[at].raw = text[start..end].trim_end().to_owned();
            continue;
        }
        let in_description = entries.last().is_some_and(|it| it.key == "description" && !is_quoted(it.raw.trim()));
        match (entry_start(line, in_description), entries.last_mut()) {
            (Some((key, raw)), _) => {
                if KNOWN_KEYS.contains(&key.as_str()) {
                    let start = text[..end].trim_end().len() - raw.len();
                    open_description =
                        (key == "description" && !is_quoted(raw.trim())).then_some((entries.len(), start));
                }
                entries.push(Entry { key, line: number, raw: raw.to_owned() });
            }
            (None, Some(_)) if line.starts_with('#') && !(in_description && line.starts_with("##")) => {}
            (None, Some(last)) => last.raw.extend(["\n", line]),
            (None, None) => return Err(Error::config("expected `key: value` in the frontmatter").at_line(number)),
        }
    }
    Err(Error::config("the frontmatter never ends").at_line(opening).help("close it with a line of `---`"))
}

/// A key without its case and separators, so that `max_steps` and `maxSteps` are one.
pub fn normal_key(key: &str) -> String {
    let mut key = key.to_lowercase();
    key.retain(|c| c != '_' && c != '-');
    key
}

fn entry_start(line: &str, in_description: bool) -> Option<(String, &str)> {
    let (written, raw) = line.split_once(':')?;
    let written = written.trim_end().trim_matches(['"', '\'']);
    let is_word =
        written.starts_with(char::is_alphabetic) && written.chars().all(|c| c.is_alphanumeric() || "_-".contains(c));
    let key = normal_key(written);
    // `context: fork` is a setting, where `Context: CI is red` is prose.
    let is_setting = written == "context" && raw.split_whitespace().count() == 1;
    let looks_like_prose = written.starts_with(char::is_uppercase) || DIALOGUE.contains(&key.as_str());
    let is_prose = (looks_like_prose && !is_setting) || raw.starts_with('/');
    (is_word && (KNOWN_KEYS.contains(&key.as_str()) || !(in_description && is_prose))).then_some((key, raw))
}

impl Entry {
    fn value(&self) -> Result<Value> {
        let written = self.raw.trim();
        if written.starts_with(char::is_alphabetic) && !self.raw.contains('\n') && !self.raw.contains('#') {
            return Ok(written.into());
        }
        // Most quoted texts hold nothing for YAML to resolve, and its parser is slow to start.
        let inside = unquoted(written);
        if inside != written && !inside.contains(|c: char| c.is_control() || c == '\\' || written.starts_with(c)) {
            return Ok(inside.into());
        }
        // To YAML, `posts to #general` ends at the `#`. Its author meant no comment.
        let has_tag = written.split_whitespace().any(|word| word.len() > 1 && word.starts_with('#'));
        if self.key == "description" && has_tag && written.starts_with(char::is_alphabetic) {
            return Ok(written.into());
        }
        // These limits keep a few aliases from growing into millions of values.
        let budget = serde_saphyr::budget! { max_depth: MAX_DEPTH, max_nodes: 10_000, max_total_scalar_bytes: 4 << 20 };
        let options = serde_saphyr::options! { budget: budget, with_snippet: false };
        let parsed = serde_saphyr::from_str_with_options::<Value>(&format!("value: {}\n", self.raw), options);
        let is_past_limit = parsed.as_ref().is_err_and(|error| {
            matches!(error, serde_saphyr::Error::Budget { .. } | serde_saphyr::Error::AliasError { .. })
                || written.matches(['[', '{']).count() > MAX_DEPTH
        });
        let value = parsed
            .ok()
            .filter(|all| all.as_object().is_some_and(|all| all.len() == 1))
            .map(|mut all| all["value"].take());
        match value {
            _ if self.key == "description" => {
                Ok(value.filter(Value::is_string).unwrap_or_else(|| unquoted(written).into()))
            }
            Some(value) => Ok(value),
            None if is_past_limit => {
                let fault =
                    format!("`{}` is nested more than {MAX_DEPTH} deep, or expands to too many values", self.key);
                Err(Error::config(fault).at_line(self.line).help("write it as a plain list"))
            }
            // An argument's meaning often holds a colon, which YAML forbids there.
            None if self.key == "args" => {
                let pair = |line: &str| {
                    line.split_once(':').map(|(name, meaning)| {
                        (name.trim_matches([' ', '\t', '-']).to_owned(), meaning.trim().to_owned())
                    })
                };
                Ok(written.lines().filter_map(pair).collect())
            }
            None => Ok(unquoted(written).into()),
        }
    }
}

impl<'a> Frontmatter<'a> {
    /// For a text that is all body.
    pub fn absent(text: &'a str) -> Self {
        Self { entries: Vec::new(), body: text.trim() }
    }

    /// A field as it is written, without reading it as YAML.
    pub fn raw(&self, key: &str) -> Option<&str> {
        self.entries.iter().find(|entry| entry.key == key).map(|entry| entry.raw.trim())
    }

    pub fn line_of(&self, key: &str) -> Option<usize> {
        self.entries.iter().find(|entry| entry.key == key).map(|entry| entry.line)
    }

    /// The line of an entry whose key is nearly this one.
    pub fn line_of_slip_for(&self, key: &str) -> Option<usize> {
        let is_near = |entry: &&Entry| entry.key.len().abs_diff(key.len()) <= 2 && entry.key != key;
        let mut near = self.entries.iter().filter(is_near);
        near.find(|entry| strsim::damerau_levenshtein(&entry.key, key) <= 2).map(|entry| entry.line)
    }

    /// The value of the entry with this normal key: as YAML where it is that, else as the text that was written.
    pub fn get(&self, key: &str) -> Result<Option<Value>> {
        let mut matching = self.entries.iter().filter(|entry| entry.key == key);
        let (first, second) = (matching.next(), matching.next());
        if let Some(second) = second {
            return Err(Error::config(format!("`{key}` is set twice")).at_line(second.line).help("keep one"));
        }
        first.map(Entry::value).transpose()
    }

    /// The entry as one trimmed text, unless it is empty.
    pub fn text(&self, key: &str) -> Result<Option<String>> {
        Ok(self.get(key)?.map(|value| rhagent_core::text::plain(&value).trim().to_owned()).filter(|it| !it.is_empty()))
    }
}

/// Whether the text is one quoted string, which nothing can continue.
fn is_quoted(text: &str) -> bool {
    text.chars().next().is_some_and(|quote| "\"'".contains(quote) && !unquoted(text).contains(quote))
}

fn unquoted(text: &str) -> &str {
    let inside = ['"', '\''].into_iter().find_map(|quote| text.strip_prefix(quote)?.strip_suffix(quote));
    inside.unwrap_or(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_description_changes_the_entries_around_it() {
        let pieces = [
            "Use when: x",
            "\nuser: \"hi\"",
            "\nassistant: ok",
            "\n<example>",
            "\n  tools: full",
            "\"",
            "[",
            "&a",
            "語",
            "\n",
            "|",
        ];
        for seed in 0..2000 {
            let mut random = fastrand::Rng::with_seed(seed);
            let description: String = (0..random.usize(..8)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            let text = format!("---\nname: a\ndescription: {description}\ntools: [read_file]\n---\nBody\n---\nMore");
            let front = parse(&text).unwrap().unwrap();
            assert_eq!(front.get("tools").unwrap(), Some(serde_json::json!(["read_file"])), "{text}");
            assert_eq!(front.text("name").unwrap().as_deref(), Some("a"));
            assert!(front.get("description").unwrap().is_some_and(|value| value.is_string()), "{text}");
            assert_eq!(front.body, "Body\n---\nMore");
        }
    }
}
