//! Sets the REPL up, and watches for signals while its script runs.

use std::io::IsTerminal;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use rhagent_config::Config;
use rhagent_core::{Error, Problem, Result, RunOptions};
use rhagent_host::{Builder, Engine};
use rhagent_sandbox::process::terminal::{has_hung_up, wait_for_hangup};
use serde_json::Value;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::state::Repl;
use super::{driver, lines, terminal};
use crate::console::STDOUT_IS_TERMINAL;
use crate::session::Session;
use crate::view::brand;
use crate::view::screen::Screen;
use crate::view::theme::{self, Depth, Theme};

const HUNG_UP: u8 = 128 + libc::SIGHUP as u8;

/// Runs the REPL on the engine that `build` makes, until the user leaves or `end` is cancelled. Gives the exit code.
pub async fn run(
    builder: Builder,
    build: impl AsyncFnOnce(Builder) -> Result<(Engine, RunOptions)>,
    flags: Value,
    end: CancellationToken,
) -> Result<u8> {
    let has_person = std::io::stdin().is_terminal();
    // The line editor draws on stderr.
    let has_screen = *STDOUT_IS_TERMINAL && std::io::stderr().is_terminal();
    let is_plain = !has_person || !has_screen || std::env::var("TERM").is_ok_and(|it| it == "dumb");
    let depth = if is_plain { Depth::Plain } else { Depth::of_terminal() };
    let screen = Screen::shared(depth)?;
    let builder = builder.on_print(Screen::printer(&screen));
    // Piped input ends before a slow server starts, so wait for it then.
    let (engine, options) = build(if has_person { builder.skip_slow_servers() } else { builder }).await?;
    let base = if has_person { engine.conversation().interactive() } else { engine.conversation() };
    let (session, wake) = (Session::new(engine, base, options, flags, screen, end), Arc::new(AtomicBool::new(false)));
    let hung_up = CancellationToken::new();
    if has_person {
        let hung_up = hung_up.clone();
        std::thread::spawn(move || {
            wait_for_hangup();
            hung_up.cancel();
        });
    }
    let mut interrupts = signal(SignalKind::interrupt())?;
    let _raw_mode = (!is_plain).then(terminal::RawMode::take);
    let (host, driven, waker) =
        (Arc::new(session.engine.invocation(session.end.clone())), session.clone(), wake.clone());
    let mut driving = std::pin::pin!(host.on_thread(move |_| {
        if is_plain { lines::run(&driven, has_person) } else { driver::run(Repl::new(driven, waker).into()) }
    }));
    let (mut was_stopped, mut is_ending) = (false, false);
    let ended = loop {
        tokio::select! {
            ended = &mut driving => break if has_person && has_hung_up() { Ok(HUNG_UP) } else { ended },
            // The line editor never returns from a terminal that has gone, so it is not waited for.
            () = hung_up.cancelled() => break Ok(HUNG_UP),
            () = session.end.cancelled(), if !is_ending => {
                is_ending = true;
                wake.store(true, Relaxed);
            }
            _ = interrupts.recv() => {
                session.interrupt();
                // With nobody at a keyboard, the lines still to come were not meant to run without this one.
                was_stopped = !has_person;
                if was_stopped {
                    session.end.cancel();
                }
            }
        }
    };
    terminal::rest(&session.screen);
    if was_stopped { Err(Error::interrupted()) } else { ended }
}

/// What is wrong with the home's brand and themes, and with the configured theme.
pub fn problems_of_look(config: &Config) -> Vec<Problem> {
    let home = config.paths.home.as_deref();
    let names: indexmap::IndexSet<String> =
        theme::names(home).into_iter().chain(config.settings.theme.clone()).collect();
    let fault_of = |name| ["dark", "light"].iter().find_map(|shade| Theme::load(home, name, shade, Depth::Full).err());
    names.iter().map(String::as_str).filter_map(fault_of).chain(brand::load(home).err()).map(Problem::from).collect()
}
