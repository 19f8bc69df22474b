//! `rhagent login`: stores a provider's key. The key is never an argument, and is never shown.

use std::io::IsTerminal;

use crossterm::event::{self, Event, KeyCode, KeyEventKind, KeyModifiers};

use super::{Exit, Session, console};
use crate::config::{Config, store_key};
use crate::types::{Error, ErrorKind, Result};

#[derive(clap::Args)]
pub struct Args {
    /// Such as anthropic or openai. The key is asked for, or read from stdin
    provider: String,
    /// Store it in the project, not in the home
    #[arg(long)]
    project: bool,
}

pub fn run(args: &Args, session: &Session) -> Result<Exit> {
    let config = session.config()?;
    check_provider(&config, &args.provider)?;
    let mut key = String::new();
    if std::io::stdin().is_terminal() {
        console::write_err(&format!("Key for {} (it is not shown): ", args.provider));
        key = read_unseen()?;
    } else {
        std::io::stdin().read_line(&mut key)?;
    }
    let file = store(&config, &args.provider, &key, args.project)?;
    console::out(format_args!("Stored the key for {} in {}", args.provider, file.display()));
    let now = session.config()?;
    if let Some(other) = now.keys.get(&args.provider).filter(|used| used.value != key.trim()) {
        console::note(format_args!("note: the key from {} comes first, and is the one in use", other.source));
    }
    Ok(Exit::OK)
}

fn check_provider(config: &Config, name: &str) -> Result<()> {
    let providers = &config.settings.providers;
    if providers.contains_key(name) {
        Ok(())
    } else {
        Err(Error::unknown("provider", name, providers.keys().map(String::as_str)))
    }
}

/// Checks and stores a key, and returns the file.
pub fn store(config: &Config, provider: &str, key: &str, in_project: bool) -> Result<std::path::PathBuf> {
    check_provider(config, provider)?;
    let key = key.trim_start_matches('\u{feff}').trim();
    if key.is_empty() || !key.chars().all(|c| c.is_ascii_graphic()) {
        return Err(Error::config("that is not a key, so nothing was stored")
            .help("a key is one word of ASCII, with no spaces"));
    }
    let folder = if in_project { &config.paths.project_dir } else { &config.paths.home };
    let stored =
        store_key(folder.as_ref().ok_or_else(|| Error::config("this folder is not a project"))?, provider, key);
    let variable = config.settings.providers[provider].api_key_env.as_ref().map(|name| format!("export {name}, or "));
    let elsewhere = format!("{}store it with `rhagent login --project`", variable.unwrap_or_default());
    stored.map_err(|error| if error.kind() == ErrorKind::Failed && !in_project { error.help(elsewhere) } else { error })
}

fn read_unseen() -> Result<String> {
    crossterm::terminal::enable_raw_mode()?;
    let mut typed = String::new();
    let ended = loop {
        match event::read() {
            Ok(Event::Key(key)) if key.kind != KeyEventKind::Release => {
                match (key.code, key.modifiers.contains(KeyModifiers::CONTROL)) {
                    (KeyCode::Enter, _) | (KeyCode::Char('j' | 'd'), true) => break Ok(typed),
                    (KeyCode::Esc, _) | (KeyCode::Char('c'), true) => break Err(Error::interrupted()),
                    (KeyCode::Backspace, _) => drop(typed.pop()),
                    (KeyCode::Char(letter), false) => typed.push(letter),
                    _ => {}
                }
            }
            Ok(_) => {}
            Err(error) => break Err(error.into()),
        }
    };
    crossterm::terminal::disable_raw_mode()?;
    console::note("");
    ended
}
