//! `rhagent login`: stores a provider's key. The key is never an argument, and is never shown.

use std::io::{BufRead, IsTerminal};

use crossterm::event::{self, Event, KeyCode, KeyEventKind, KeyModifiers};
use rhagent_config::Config;
use rhagent_core::text::decode;
use rhagent_core::{Error, Result};

use super::{Exit, Session};
use crate::console;

#[derive(clap::Args)]
pub struct Args {
    /// Such as anthropic or openai. The key is asked for, or read from stdin
    provider: String,
    /// Store it in the project, not in the home
    #[arg(long)]
    project: bool,
}

pub fn run(args: &Args, session: &Session) -> Result<Exit> {
    // `--trust-project` would hide what waits for approval.
    let load = || Config::load(session.paths()?, Default::default(), None);
    let config = load()?;
    config.check_provider(&args.provider)?;
    let key = if std::io::stdin().is_terminal() {
        console::write_err(&format!("Key for {} (it is not shown): ", args.provider));
        read_unseen()?
    } else {
        let mut line = Vec::new();
        std::io::stdin().lock().read_until(b'\n', &mut line)?;
        decode(&line).into()
    };
    let file = config.store_key(&args.provider, &key, args.project)?;
    console::out(format_args!("Stored the key for {} in {}", args.provider, file.display()));
    // Outside git the file needs approval. It has that, unless it already held keys that had none.
    let waiting = |config: &Config| config.trust.pending().into_iter().find(|it| it.kind == "keys" && it.path == file);
    if let (None, Some(stored)) = (waiting(&config), waiting(&load()?)) {
        config.trust.approve(&[stored])?;
    }
    let now = session.config()?;
    if let Some(other) = now.keys.get(&args.provider).filter(|used| used.value != key.trim()) {
        console::note(format_args!("note: the key from {} comes first, and is the one in use", other.source));
    }
    Ok(Exit::OK)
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
