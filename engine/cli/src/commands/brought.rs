//! Shows what an import or a package brings, and asks for the user's agreement. `scripts/setups` has the wording.

use rhagent_config::Config;
use rhagent_config::setups::{Kind, Setup};
use rhagent_core::text::escape_controls;
use rhagent_core::{Error, Result};
use rhagent_host::catalog::definition_files;
use serde_json::{Value, json};

use super::Session;
use crate::console;

/// A set-up as the script's reports take it.
pub fn described(setup: &Setup) -> Value {
    let files = |kind| -> Value {
        definition_files(setup, kind).iter().map(|(file, origin)| json!([file.to_string_lossy(), origin])).collect()
    };
    let mut all = json!(setup);
    setup.hooks.iter().enumerate().for_each(|(at, hook)| all["hooks"][at]["text"] = hook.to_string().into());
    all["definitions"] =
        json!({ "agents": files(Kind::Agents), "skills": files(Kind::Skills), "commands": files(Kind::Commands) });
    all
}

/// Prints a line of a report, which may hold a key or a stranger's text.
pub fn show(line: &str, config: &Config) {
    console::out(escape_controls(&config.keys.mask(line)).replace('\n', "\\n"));
}

pub async fn is_agreed(question: &str, session: &Session) -> Result<bool> {
    let unanswered = || Error::config("nobody is here to answer, so nothing has changed").help("--yes agrees");
    let question = question.to_owned();
    // On a thread, so that Ctrl-C is still heard.
    Ok(session.flags.yes
        || tokio::task::spawn_blocking(move || ask(&question)).await.map_err(Error::failed)??.ok_or_else(unanswered)?)
}

/// `None` if the input has ended.
pub fn ask(question: &str) -> Result<Option<bool>> {
    console::write_out(&format!("{question} [y/N] "));
    let mut answer = String::new();
    if std::io::stdin().read_line(&mut answer)? == 0 {
        console::out("");
        return Ok(None);
    }
    Ok(Some(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes")))
}
