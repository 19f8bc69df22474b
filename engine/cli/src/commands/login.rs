//! `rhagent login`: stores a provider's key, or signs in. A key is never an argument, and is never shown.

use std::io::{BufRead, IsTerminal};

use crossterm::event::{self, Event, KeyCode, KeyEventKind, KeyModifiers};
use rhagent_config::{Config, KeyValue};
use rhagent_core::text::{decode, escape_controls};
use rhagent_core::{Error, Result};
use rhagent_mcp::oauth::{self, Account};

use super::{Exit, Session};
use crate::console;

#[derive(clap::Args, Default)]
pub struct Args {
    /// Such as anthropic or openai. The key is asked for, or read from stdin
    pub provider: String,
    /// Store it in the project, not in the home
    #[arg(long)]
    pub project: bool,
    /// Sign in with ChatGPT, to use your plan in place of a key
    #[arg(long, conflicts_with = "project")]
    pub chatgpt: bool,
    /// End that sign-in
    #[arg(long, conflicts_with_all = ["project", "chatgpt"])]
    pub sign_out: bool,
}

pub async fn run(args: &Args, session: &Session) -> Result<Exit> {
    // `--trust-project` would hide what waits for approval.
    let load = || Config::load(session.paths()?, Default::default(), None);
    let config = load()?;
    config.check_provider(&args.provider)?;
    if args.chatgpt || args.sign_out {
        return sign_in_or_out(args, config).await;
    }
    let key = if std::io::stdin().is_terminal() {
        let has_sign_in = config.settings.providers[&args.provider].sign_in.issuer.is_some() && !args.project;
        let other_way = if has_sign_in { ", or Enter to continue with ChatGPT" } else { "" };
        console::write_err(&format!("Key for {} (it is not shown){other_way}: ", args.provider));
        match read_unseen()? {
            key if key.is_empty() && has_sign_in => return sign_in_or_out(args, config).await,
            key => key,
        }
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
    if let Some(other) = now.keys.get(&args.provider).filter(|used| used.value != KeyValue::Fixed(key.trim().into())) {
        console::note(format_args!("note: the key from {} comes first, and is the one in use", other.source));
    }
    Ok(Exit::OK)
}

async fn sign_in_or_out(args: &Args, config: Config) -> Result<Exit> {
    let (name, account) = (&args.provider, Account::of_provider(&args.provider, &config.into(), &Default::default())?);
    if args.sign_out {
        oauth::sign_out(&account).await?;
        console::out("Signed out of ChatGPT.");
        return Ok(Exit::OK);
    }
    super::mcp_login::by_browser(account.clone(), &[], false).await?;
    let email = account.stored()?.unwrap_or_default().email;
    console::out(format_args!("Signed in as {}. `{name}` is now using your ChatGPT plan.", escape_controls(&email)));
    console::out("Manage usage: https://chatgpt.com/settings/usage");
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
