//! One of Claude Code's `settings.json` files: its permission rules and its hooks.

use std::collections::BTreeSet;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use rhagent_core::Error;
use rhagent_core::json::one_or_many;
use rhagent_core::text::{decode, plain, sha256};
use serde_json::{Value, json};

use super::hooks::{self, CommandHook};
use super::setup::{Setup, read_json, texts};
use crate::{Definition, Paths, Trust, disk, rules};

const SCRIPT_ENDINGS: [&str; 9] = ["sh", "bash", "py", "js", "mjs", "cjs", "ts", "rb", "pl"];

/// Reads `file` into `setup`, and gives all that it holds. `anchor` is as for [`rules::parse`].
pub fn read(file: &Path, anchor: Option<&Path>, setup: &mut Setup) -> Value {
    let settings: Value = setup.json(file);
    let permissions = &settings["permissions"];
    for list in ["allow", "ask", "deny"] {
        let entries = one_or_many(&permissions[list]);
        for text in entries.iter().filter(|entry| !entry.is_null()).map(plain) {
            let text = &*text;
            match (rules::parse(text, anchor, list != "allow"), list) {
                (Ok(rules), "allow") => setup.rules.allow.extend(rules),
                (Ok(rules), "ask") => setup.rules.ask.extend(rules),
                (Ok(rules), _) => setup.rules.deny.extend(rules),
                (Err(why), "allow") => setup.leave_out(file, format!("`{text}` allows nothing: {why}")),
                (Err(why), _) => {
                    let lost = Error::config(format!("the {list} rule `{text}` is not in effect: {why}")).in_file(file);
                    setup.problems.push(lost.help("reword it, or use [permissions] in config.toml").warning());
                }
            }
        }
    }
    setup.write_roots.extend(texts(&permissions["additionalDirectories"]).map(String::from));
    match permissions["defaultMode"].as_str() {
        None | Some("default" | "manual") => {}
        Some(mode @ ("acceptEdits" | "plan")) => {
            let ours = if mode == "plan" { mode } else { "auto-edit" };
            setup.add_settings(json!({ "permissions": { "mode": ours } }), file, "the mode");
        }
        Some(mode) => {
            setup.leave_out(file, format!("the mode `{mode}` is not taken over; see --mode sandbox and --yes"))
        }
    }
    if settings["disableAllHooks"] != true {
        let (hooks, faults) = hooks::read(&settings["hooks"], file, &Default::default());
        setup.hooks.extend(hooks);
        // It may be a guard, so that is said at each start.
        let (guards, others): (Vec<_>, Vec<_>) =
            faults.into_iter().partition(|it| it.message().contains("`PreToolUse`"));
        setup.problems.extend(guards.into_iter().map(Error::warning));
        setup.left_out.extend(others);
    }
    settings
}

/// What restricts is in effect at once. Grants and hooks each wait for approval.
pub fn of_project(paths: &Paths, trust: &Trust) -> Vec<Setup> {
    let local = read_json::<Value>(&paths.root.join(".claude/settings.local.json")).unwrap_or_default();
    let of_file = |name: &str| {
        let (file, mut setup) = (paths.root.join(".claude").join(name), Setup::named("claude"));
        file.exists().then(|| read(&file, None, &mut setup))?;
        let mut grants: Vec<String> = setup.rules.allow.iter().map(|rule| format!("allow {}\n", rule.text)).collect();
        grants.dedup();
        grants.extend(setup.write_roots.iter().map(|folder| format!("write in {folder}\n")));
        grants.extend(setup.settings.get("permissions").map(|it| format!("start in the mode {}\n", it["mode"])));
        if !grants.is_empty() && !trust.admits(Definition::new("permissions", name, &file, grants.concat())) {
            (setup.rules.allow, setup.write_roots, setup.settings) = Default::default();
        }
        if !setup.hooks.is_empty() && local["disableAllHooks"] != true {
            let scripts = scripts_of(&setup.hooks, paths);
            if trust.admits(Definition::new("hooks", name, &file, describe(&setup.hooks, &scripts, paths))) {
                // Otherwise an agent could rewrite a hook that then runs unconfined.
                let rule = |script: &String| format!("Edit(/{})", globset::escape(script));
                setup.rules.ask.extend(scripts.iter().flat_map(|it| rules::parse(&rule(it), None, true)).flatten());
                return Some(setup);
            }
        }
        setup.hooks.clear();
        Some(setup)
    };
    let mut all: Vec<Setup> = ["settings.json", "settings.local.json"].into_iter().filter_map(of_file).collect();
    let here = paths.cwd.join(".claude/settings.json");
    if paths.cwd != paths.root && here.exists() {
        let unread =
            Error::config("it is not in effect, since only the one at the project's top is read").in_file(here);
        all.push(Setup { problems: vec![unread.warning()], ..Setup::default() });
    }
    all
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
