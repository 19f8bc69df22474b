//! Shows what an import or a package brings, and asks for the user's agreement.

use rhagent_config::setups::{Kind, Setup};
use rhagent_config::{Config, disk};
use rhagent_core::text::{escape_controls, shorten};
use rhagent_core::{Error, Origin, Result};
use rhagent_host::catalog::definition_files;

use super::Session;
use crate::console;

/// A label and a text for each thing. What a package would run is given in full.
pub fn by(setup: &Setup, config: &Config) -> Vec<[String; 2]> {
    let mut lines = Vec::new();
    let mut add = |label: &str, items: Vec<String>| {
        lines.extend((!items.is_empty()).then(|| [label.to_owned(), config.keys.mask(&items.join(", ")).into_owned()]));
    };
    let stem = |file: &std::path::Path| file.file_stem().unwrap_or_default().to_string_lossy().into_owned();
    add("instructions", setup.instructions.iter().map(|path| path.display().to_string()).collect());
    for (kind, label) in [(Kind::Agents, "agents"), (Kind::Skills, "skills"), (Kind::Commands, "commands")] {
        let name = |(file, origin): (std::path::PathBuf, Origin)| {
            let named_by = file.parent().filter(|_| stem(&file).eq_ignore_ascii_case("skill")).unwrap_or(&file);
            stem(named_by) + if origin == Origin::Project { " (the project's)" } else { "" }
        };
        let others = setup.agents.iter().filter(|_| kind == Kind::Agents).map(|(file, _)| stem(file));
        add(label, definition_files(setup, kind).into_iter().map(name).chain(others).collect());
    }
    for (name, server, _) in &setup.servers {
        let words = server.url.iter().chain(&server.command).chain(&server.args).chain(&server.headers_helper);
        let mut words: Vec<&str> = words.map(String::as_str).collect();
        if setup.package.is_none() {
            words = words.first().and_then(|first| first.split('?').next()?.rsplit('@').next()).into_iter().collect();
        }
        let mut text = format!("{name}: {}", words.join(" "));
        // A stranger's package could send a key from the environment anywhere. The user's own values may be keys.
        for (name, value) in server.env.iter().chain(&server.headers).chain(&server.env_http_headers) {
            text += &if setup.package.is_some() { format!(" [{name}: {value}]") } else { format!(" [{name}]") };
        }
        let variables = server.bearer_token_env_var.iter().chain(server.env_vars.iter().map(|it| it.name()));
        add("server", vec![variables.fold(text, |text, name| format!("{text} [${name}]"))]);
    }
    setup.hooks.iter().for_each(|hook| add("hook", vec![hook.to_string()]));
    for (label, rules) in [("allow", &setup.rules.allow), ("ask", &setup.rules.ask), ("deny", &setup.rules.deny)] {
        let mut texts: Vec<String> = rules.iter().map(|rule| rule.text.clone()).collect();
        texts.dedup();
        add(label, texts);
    }
    add("may write in", setup.write_roots.clone());
    let keys = |table: &str| setup.settings.get(table).and_then(|it| it.as_table()).into_iter().flatten();
    add("mode", keys("permissions").filter_map(|(_, mode)| mode.as_str().map(String::from)).collect());
    add("providers", keys("providers").map(|(name, _)| name.clone()).collect());
    add("model", setup.model.iter().map(|model| format!("{model}, if you name none and have its key")).collect());
    if let Some(folder) = &setup.package {
        add("themes", disk::entries(&folder.join("themes")).iter().map(|file| stem(file)).collect());
        let code = ["extension.rhai", "extension.py"].into_iter().filter(|name| folder.join(name).exists());
        add("code", code.map(|name| format!("{name}, which runs with your rights")).collect());
    }
    lines
}

pub fn show(lines: Vec<[String; 2]>) {
    for [label, text] in lines {
        console::out(format_args!("  {label:13}{}", escape_controls(&text).replace('\n', "\\n")));
    }
}

pub fn show_left_out(setup: &Setup) {
    for fault in setup.left_out.iter().chain(setup.problems.iter().map(|problem| &problem.error)) {
        let place = setup.package.as_ref().map_or_else(|| fault.place(), |_| setup.name.clone());
        console::out(escape_controls(&format!("  {place}: {}", shorten(fault.message(), 400))));
    }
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
