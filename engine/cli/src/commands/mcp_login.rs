//! `rhagent mcp login` and `logout`.
//!
//! The browser comes back to a port on loopback. Where it cannot, as over SSH, the user pastes its address instead.

use std::io::BufRead;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use reqwest::Url;
use rhagent_core::{Error, Result};
use rhagent_mcp::oauth::{Account, Consent};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use super::Session;
use crate::console::{self, counted};

const PATIENCE: Duration = Duration::from_secs(600);
const LONGEST_REQUEST: u64 = 64 << 10;

#[derive(clap::Args)]
pub struct Args {
    name: String,
    /// Also ask for this scope; it may be given several times
    #[arg(long = "scope", value_name = "SCOPE")]
    scopes: Vec<String>,
    /// Only print the address of the login page
    #[arg(long)]
    no_browser: bool,
}

/// An address that the browser was sent to, with its connection unless the user pasted it.
type Arrival = (Option<Url>, Option<TcpStream>);

fn account(name: &str, session: &Session) -> Result<Arc<Account>> {
    session.engine()?.parts().config.problems.iter().for_each(console::note);
    session.engine()?.parts().toolbox.servers.named(name)?.account()?.ok_or_else(|| {
        Error::config(format!("`{name}` takes no login"))
            .help("a login is for a server that has a `url` and no `Authorization` header")
    })
}

pub async fn login(args: &Args, session: &Session) -> Result<()> {
    let (name, parts) = (&args.name, session.engine()?.parts());
    let account = account(name, session)?;
    if account.is_unattended() && !args.scopes.is_empty() {
        return Err(Error::config(format!("`{name}` logs in by itself")).help("give its scopes as `oauth.scopes`"));
    }
    let done = if account.is_unattended() {
        account.log_out().await.map(drop)
    } else {
        by_browser(account, &args.scopes, args.no_browser).await
    };
    done.map_err(|error| {
        let cause = format!("cannot log in to `{name}`: {}", parts.config.keys.mask(error.message()));
        error.with_message(cause)
    })?;
    let server = parts.toolbox.servers.named(name)?;
    server.session().await?;
    console::out(format_args!("Logged in to `{name}`, which has {}.", counted(server.tools().items.len(), "tool")));
    Ok(())
}

pub async fn logout(name: &str, session: &Session) -> Result<()> {
    let had_one = account(name, session)?.log_out().await?;
    console::out(if had_one { format!("Logged out of `{name}`.") } else { format!("`{name}` had no login.") });
    Ok(())
}

pub async fn by_browser(account: Arc<Account>, scopes: &[String], no_browser: bool) -> Result<()> {
    let port = Consent::port_for(&account);
    let listener = TcpListener::bind(("127.0.0.1", port.unwrap_or(0))).await;
    let listener = listener.map_err(|error| Error::failed(format!("cannot listen on its `callback_port`: {error}")))?;
    // A client with a fixed port is usually registered under this name, as Claude Code has it.
    let host = if port.is_some() { "localhost" } else { "127.0.0.1" };
    let consent = Consent::begin(account, &format!("http://{host}:{}", listener.local_addr()?.port()), scopes).await?;
    console::note(format_args!("Open this address to log in:\n\n  {}\n", consent.page));
    console::note(
        "If the browser is on another machine, it ends on a page that does not load. Paste that address here.",
    );
    if !no_browser {
        open_browser(&consent.page);
    }
    let (sender, mut arrivals) = unbounded_channel();
    read_pastes(sender.clone());
    let answer = async {
        loop {
            tokio::select! {
                // Browsers open spare connections and send nothing, so each has a task of its own.
                Ok((stream, _)) = listener.accept() => drop(tokio::spawn(read_request(stream, sender.clone()))),
                Some((address, browser)) = arrivals.recv() => match address.filter(|it| consent.is_answered_by(it)) {
                    Some(address) => break (address, browser),
                    None if browser.is_some() => reply(browser, "404 Not Found", "This is not that login.").await,
                    None => console::note("That is not this login's answer. Paste the whole address, from http on."),
                },
            }
        }
    };
    let (address, browser) =
        tokio::time::timeout(PATIENCE, answer).await.map_err(|_| Error::failed("no answer came in 10 minutes"))?;
    let finished = consent.finish(&address).await;
    let words = if finished.is_ok() { "You are logged in, and can close this page." } else { "The login failed." };
    reply(browser, "200 OK", words).await;
    finished
}

/// The address is on the screen too, so a browser that does not start is no error.
fn open_browser(page: &Url) {
    let variable = |name| std::env::var(name).ok().filter(|it| !it.is_empty());
    let usual = match cfg!(target_os = "macos") {
        true => variable("SSH_CONNECTION").is_none().then_some("open"),
        false => variable("DISPLAY").or(variable("WAYLAND_DISPLAY")).map(|_| "xdg-open"),
    };
    let Some(program) = variable("BROWSER").or(usual.map(String::from)) else { return };
    let mut words = program.split_whitespace().filter(|word| *word != "%s");
    let mut browser = Command::new(words.next().unwrap_or_default());
    browser.args(words).arg(page.as_str()).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    let _ = browser.spawn();
}

fn read_pastes(arrivals: UnboundedSender<Arrival>) {
    std::thread::spawn(move || {
        for line in std::io::stdin().lock().lines().map_while(Result::ok).filter(|line| !line.trim().is_empty()) {
            // Address bars hide the scheme, and people put quotes around what they paste.
            let query = line.trim().trim_matches(['"', '\'']).split_once('?').map(|(_, query)| query);
            let _ = arrivals.send((query.and_then(|query| local(&format!("/?{query}"))), None));
        }
    });
}

async fn read_request(mut stream: TcpStream, arrivals: UnboundedSender<Arrival>) {
    let mut lines = BufReader::new((&mut stream).take(LONGEST_REQUEST)).lines();
    let Ok(Some(first)) = lines.next_line().await else { return };
    // Closing with headers unread would reset the connection, and the browser would show no page.
    while lines.next_line().await.is_ok_and(|line| line.is_some_and(|line| !line.is_empty())) {}
    let _ = arrivals.send((first.split(' ').nth(1).and_then(local), Some(stream)));
}

fn local(path: &str) -> Option<Url> {
    Url::parse(&format!("http://localhost{path}")).ok()
}

async fn reply(browser: Option<TcpStream>, status: &str, words: &str) {
    let Some(mut browser) = browser else { return };
    let head = format!("HTTP/1.1 {status}\r\nContent-Type: text/plain\r\nContent-Length: {}\r\n", words.len());
    let _ = browser.write_all(format!("{head}Connection: close\r\n\r\n{words}").as_bytes()).await;
}
