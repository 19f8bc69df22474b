//! Matches a command against what restricts it. It sees only the text: a script or a variable can still run anything.

use rhagent_core::text::matches_pattern;

use super::line::{Line, has_flag, name_of};
use crate::bash::parse_command;

/// The first of some word prefixes that a part of a command matches, behind paths, wrappers and options too.
pub fn denied_by<'a>(command: &str, prefixes: &'a [String]) -> Option<&'a String> {
    let line = std::cell::LazyCell::new(|| Line::read(command));
    prefixes.iter().find(|prefix| runs_prefix(&line, prefix))
}

/// Whether the line or one of its commands fits a pattern as Claude Code reads one: `*` is any text, and a last ` *`
/// may also be nothing.
pub fn fits_pattern(line: &Line, pattern: &str) -> bool {
    let unquoted = pattern.replace(['\'', '"'], "");
    let fits = |text: &str| {
        let text = text.trim().replace(['\'', '"'], "");
        matches_pattern(&unquoted, &text) || (unquoted.ends_with(" *") && matches_pattern(&unquoted, &(text + " ")))
    };
    let by_bare_name = |words: &Vec<String>| [&[name_of(&words[0]).to_owned()], &words[1..]].concat().join(" ");
    let as_pipe = |pair: &[Vec<String>]| format!("{} | {}", pair[0].join(" "), pair[1].join(" "));
    // A plain prefix also binds behind options, as in `git -C sub push`.
    let prefix = pattern.strip_suffix(" *").filter(|start| !start.contains('*'));
    fits(line.text)
        || line.runs.iter().any(|words| fits(&words.join(" ")) || fits(&by_bare_name(words)))
        || (line.text.contains('|') && line.runs.windows(2).any(|pair| fits(&as_pipe(pair))))
        || (line.is_unclear && line.text.split([';', '&', '|', '(', ')', '`', '\n']).any(fits))
        || prefix.is_some_and(|prefix| runs_prefix(line, prefix))
}

fn runs_prefix(line: &Line, prefix: &str) -> bool {
    let wanted = words_of(prefix);
    !wanted.is_empty()
        && (line.runs.iter().any(|words| is_call_of(words, &wanted))
            || (line.is_unclear && mentions(line.text, &wanted)))
}

/// `git push *` and Claude Code's `Bash(git push:*)` mean `git push`.
fn words_of(prefix: &str) -> Vec<String> {
    let prefix = prefix.strip_prefix("Bash(").and_then(|rest| rest.strip_suffix(')')).unwrap_or(prefix);
    let without_star = prefix.strip_suffix(":*").or(prefix.strip_suffix('*').filter(|rest| !rest.ends_with('/')));
    let prefix = without_star.unwrap_or(prefix);
    match prefix.contains(['\'', '"']).then(|| parse_command(prefix)) {
        Some(mut parsed) if parsed.understood && parsed.commands.len() == 1 => parsed.commands.remove(0).words,
        _ => prefix.split_whitespace().map(String::from).collect(),
    }
}

/// Whether `words` run the wanted program with the wanted subcommands, and have the wanted options anywhere.
fn is_call_of(words: &[String], wanted: &[String]) -> bool {
    let (options, subcommands): (Vec<_>, Vec<_>) = wanted[1..].iter().partition(|word| word.starts_with('-'));
    // Any option may take a value, so a word that follows one is passed over too.
    let may_take_value = |word: &str| word.starts_with('-') && !word.contains('=') && !word.starts_with("--no-");
    let mut pairs = words.windows(2);
    let comes_next = |want: &&String| {
        let ends_search =
            |pair: &&[String]| pair[1] == **want || !(pair[1].starts_with(['-', '+']) || may_take_value(&pair[0]));
        pairs.find(ends_search).is_some_and(|pair| pair[1] == **want)
    };
    name_of(&words[0]) == name_of(&wanted[0])
        && options.iter().all(|option| has_spelling_of(words, option))
        && subcommands.iter().all(comes_next)
}

/// `-rf` is also spelled `-fr` and `-r -f`, and `--force` is also `--force=yes`.
fn has_spelling_of(words: &[String], option: &str) -> bool {
    let is_cluster = !option.starts_with("--") && option.len() <= 4;
    words.iter().any(|word| word.strip_prefix(option).is_some_and(|rest| rest.is_empty() || rest.starts_with('=')))
        || (is_cluster && option.chars().skip(1).all(|letter| has_flag(words, letter)))
}

/// The last resort for a line that was not understood: whether its text has the wanted words in order.
fn mentions(text: &str, wanted: &[String]) -> bool {
    let text = text.replace("\\\n", "").replace(['\\', '\'', '"'], "");
    let mut words = text.split(|c: char| c.is_whitespace() || ";&|()`<>/".contains(c));
    wanted.iter().all(|want| words.any(|word| word == name_of(want)))
}
