//! One of Claude Code's `settings.json` files: its permission rules and its hooks.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde_json::{Value, json};

use super::hooks::{self, CommandHook};
use super::setup::{Setup, texts};
use crate::config::{Definition, Paths, Trust, disk, rules};
use crate::types::Error;
use crate::types::text::{decode, sha256};

const SCRIPT_ENDINGS: [&str; 9] = ["sh", "bash", "py", "js", "mjs", "cjs", "ts", "rb", "pl"];

/// Reads `file` into `setup`, and gives all that it holds. `anchor` is as for [`rules::parse`].
pub fn read(file: &Path, anchor: Option<&Path>, setup: &mut Setup) -> Value {
    let settings: Value = setup.json(file);
    let permissions = &settings["permissions"];
    for list in ["allow", "ask", "deny"] {
        for text in texts(&permissions[list]) {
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
        setup.left_out.extend(faults);
    }
    settings
}

/// What restricts is in effect at once. Grants and hooks each wait for approval.
pub fn of_project(paths: &Paths, trust: &Trust) -> Vec<Setup> {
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
        let shown = || describe(&setup.hooks, paths);
        if !setup.hooks.is_empty() && !trust.admits(Definition::new("hooks", name, &file, shown())) {
            setup.hooks.clear();
        }
        Some(setup)
    };
    ["settings.json", "settings.local.json"].into_iter().filter_map(of_file).collect()
}

/// The hooks with the project's scripts that they name, so that a change to one of those needs approval too.
fn describe(hooks: &[CommandHook], paths: &Paths) -> String {
    let (mut text, mut scripts) = (String::new(), indexmap::IndexSet::new());
    for hook in hooks {
        text += &format!("{hook}\n");
        let line = hook.line().replace(['"', '\''], "");
        let line = line.replace("${CLAUDE_PROJECT_DIR}", ".").replace("$CLAUDE_PROJECT_DIR", ".");
        scripts.extend(line.split(|c: char| c.is_whitespace() || ";&|()".contains(c)).map(String::from));
    }
    for name in scripts {
        let file = paths.root.join(&name);
        let is_script = file.extension().is_some_and(|ending| SCRIPT_ENDINGS.iter().any(|it| ending == *it))
            || file.metadata().is_ok_and(|about| about.permissions().mode() & 0o111 != 0);
        if is_script
            && paths.contains(&file)
            && let Ok(bytes) = disk::read_bytes(&file, 64 << 20)
        {
            let shown = if bytes.len() <= 16 << 10 { decode(&bytes) } else { "".into() };
            text += &format!("\n=== {name} (SHA-256 {})\n{shown}", sha256(&bytes));
        }
    }
    text
}
