//! The one reading of a glob, for rules, tools and scripts.

use globset::{Glob, GlobBuilder, GlobSet};

/// Matches what any of `globs` does. Real folders have names such as `[id]`, so brackets and braces also match themselves.
pub fn glob_set<S: AsRef<str>>(
    globs: impl IntoIterator<Item = S>,
    ignore_case: bool,
) -> Result<GlobSet, globset::Error> {
    let build = |glob: &str| GlobBuilder::new(glob).literal_separator(true).case_insensitive(ignore_case).build();
    let mut readings: Vec<Glob> = Vec::new();
    for glob in globs {
        let glob = glob.as_ref().trim_start_matches("./");
        let as_pattern = build(glob);
        let escape = |c: char| if "[]{}".contains(c) { format!("[{c}]") } else { c.into() };
        match glob.contains([']', '}']).then(|| build(&glob.chars().map(escape).collect::<String>())) {
            Some(Ok(as_name)) => readings.extend(as_pattern.into_iter().chain([as_name])),
            _ => readings.push(as_pattern?),
        }
    }
    GlobSet::new(readings)
}
