//! Holds back what a project's own `.claude/settings.json` grants or runs, until the user approves it.
//!
//! Stored approvals are hashes of the texts that are made here, so those must not change.

use std::collections::BTreeSet;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use rhagent_core::text::{decode, sha256};

use super::setup::Setup;
use crate::keys::names_secret;
use crate::rules::{CommandHook, Rule};
use crate::{Definition, Paths, Trust, disk};

const SCRIPT_ENDINGS: [&str; 9] = ["sh", "bash", "py", "js", "mjs", "cjs", "ts", "rb", "pl"];

/// The part of a set-up that is in effect. What restricts is so at once. Grants and hooks each wait for approval.
pub fn admitted(setup: Setup, paths: &Paths, trust: &Trust) -> Setup {
    let path = setup.file.clone().unwrap_or_default();
    let file_name = format!("{}{}", path.file_name().unwrap_or_default().display(), setup.part);
    let admits = |kind, text: String| text.is_empty() || trust.admits(Definition::new(kind, &file_name, &path, text));
    let has_grants = admits("permissions", describe_grants(&setup));
    let Setup { name, file, rules, write_roots, settings, hooks, secrets, guards, left_out, problems, .. } = setup;
    let mut kept = Setup { name, file, rules, secrets, guards, left_out, problems, ..Setup::default() };
    if has_grants {
        (kept.write_roots, kept.settings) = (write_roots, settings);
    } else {
        kept.rules.allow.clear();
    }
    let scripts = if hooks.is_empty() { BTreeSet::new() } else { scripts_of(&hooks, paths) };
    if admits("hooks", describe(&hooks, &scripts, paths)) {
        kept.hooks = hooks;
        // Otherwise an agent could rewrite a hook that then runs unconfined.
        let guard = |glob| Rule { text: format!("Edit(/{glob})"), kind: "edit", pattern: format!("./{glob}") };
        kept.rules.ask.extend(scripts.iter().map(|script| guard(globset::escape(script))));
    }
    kept
}

fn describe_grants(setup: &Setup) -> String {
    let mut grants: Vec<String> = setup.rules.allow.iter().map(|rule| format!("allow {}\n", rule.text)).collect();
    grants.dedup();
    grants.extend(setup.write_roots.iter().map(|folder| format!("write in {folder}\n")));
    grants.extend(setup.settings.iter().map(|table| match table.get("permissions").and_then(|it| it.get("mode")) {
        Some(mode) => format!("start in the mode {mode}\n"),
        None => table.to_string().lines().map(with_secret_hashed).collect(),
    }));
    grants.concat()
}

fn with_secret_hashed(line: &str) -> String {
    match line.split_once(" = ").filter(|(name, _)| names_secret(name) && name.to_uppercase() == *name) {
        Some((name, value)) => format!("{name} = a value with SHA-256 {}\n", sha256(value)),
        None => format!("{line}\n"),
    }
}

/// The project's scripts that the hooks may run: those in `.claude` and its `hooks`, and those that a command names.
fn scripts_of(hooks: &[CommandHook], paths: &Paths) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for line in hooks.iter().map(|hook| hook.line().replace(['"', '\''], "")) {
        for word in line.split(|c: char| c.is_whitespace() || ";&|()".contains(c)) {
            // What comes before a slash may be a variable that stands for the project.
            let tails = word.match_indices('/').map(|(at, _)| &word[at + 1..]);
            names.extend(
                tails.chain([word]).filter(|it| !it.starts_with(['/', '~']) && !it.starts_with("./")).map(String::from),
            );
        }
    }
    for file in [".claude", ".claude/hooks"].iter().flat_map(|folder| disk::entries(&paths.root.join(folder))) {
        names.extend(file.strip_prefix(&paths.root).ok().and_then(Path::to_str).map(String::from));
    }
    names.retain(|name| {
        let file = paths.root.join(name);
        let is_script = match file.extension() {
            Some(ending) => SCRIPT_ENDINGS.iter().any(|it| ending == *it),
            None => name.starts_with(".claude/") && !name.contains("log"),
        };
        let about = file.metadata().ok().filter(|about| about.is_file() && paths.contains(&file));
        about.is_some_and(|about| is_script || about.permissions().mode() & 0o111 != 0)
    });
    names
}

fn describe(hooks: &[CommandHook], scripts: &BTreeSet<String>, paths: &Paths) -> String {
    let mut text: String = hooks.iter().map(|hook| format!("{hook}\n")).collect();
    for name in scripts {
        let bytes = disk::read_bytes(&paths.root.join(name), 64 << 20).unwrap_or_default();
        let shown = if bytes.len() <= 16 << 10 { decode(&bytes) } else { "".into() };
        text += &format!("\n=== {name} (SHA-256 {})\n{shown}", sha256(&bytes));
    }
    text
}
