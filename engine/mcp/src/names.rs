//! Names a server's tools as `server__tool`, in the letters and length that every provider accepts.
//!
//! A name that is already valid is kept. Another gets a hash of its own text only if it would clash or be too long,
//! so no name depends on the order of a list.

use std::collections::HashMap;

use rhagent_core::text::{sha256, wire_safe};

const LONGEST_NAME: usize = 64;
/// Leaves room for a tool's name to be recognised.
const LONGEST_SERVER: usize = 40;
const HASH_LENGTH: usize = 8;

/// What the names of `server`'s tools start with. It never starts with the prefix of another of `all`.
pub fn prefix(server: &str, all: &[&str]) -> String {
    let stem = stem(server);
    let plain = format!("{stem}__");
    let clashes = all.iter().filter(|other| **other != server).any(|other| {
        let theirs = format!("{}__", self::stem(other));
        if plain == theirs { stem != server } else { plain.starts_with(&theirs) }
    });
    if !clashes && stem.len() <= LONGEST_SERVER {
        return plain;
    }
    let words: Vec<&str> = stem.split('_').filter(|word| !word.is_empty()).collect();
    let start = self::stem(&words.join("_"));
    format!("{}__", hashed(&start, server, LONGEST_SERVER))
}

/// Our name for each of a server's distinct `tools`, in the same order.
pub fn of_tools(prefix: &str, tools: &[&str]) -> Vec<String> {
    let mut uses: HashMap<String, usize> = HashMap::new();
    tools.iter().for_each(|tool| *uses.entry(wire_safe(tool)).or_default() += 1);
    let name = |tool: &&str| {
        let safe = wire_safe(tool);
        let plain = format!("{prefix}{safe}");
        let clashes = safe != *tool && uses[&safe] > 1;
        if clashes || plain.len() > LONGEST_NAME { hashed(&plain, tool, LONGEST_NAME) } else { plain }
    };
    tools.iter().map(name).collect()
}

/// Gemini wants a letter or an underscore first.
fn stem(server: &str) -> String {
    let safe = wire_safe(server);
    if safe.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') { safe } else { format!("_{safe}") }
}

fn hashed(start: &str, original: &str, longest: usize) -> String {
    let kept = start.len().min(longest - HASH_LENGTH - 1);
    format!("{}_{}", start[..kept].trim_end_matches('_'), &sha256(original)[..HASH_LENGTH])
}
