//! The REPL's mechanism: a line editor, a screen, and calls into `scripts/repl.rhai`, which makes every choice.
//!
//! The script has a thread of its own. The engine's tasks reach it through [`tasks`].

mod background;
mod brand;
mod driver;
mod editor;
mod highlight;
mod history;
mod inline;
mod keyboard;
mod listings;
mod markdown;
mod natives;
mod screen;
mod scripts;
mod table;
mod tasks;
mod terminal;
mod text;
mod theme;

use std::io::IsTerminal;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use rhai::Dynamic;
use serde_json::Value;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::config::Config;
use crate::console::STDOUT_IS_TERMINAL;
use crate::types::{Error, ErrorKind, Problem, Result};
use crate::{Builder, Engine, RunOptions};
use history::History;
use keyboard::{Bindings, KeyboardLock, TypeAhead};
use screen::Screen;
use scripts::Scripts;
use tasks::{Dispatcher, Tasks};
use text::Text;
use theme::{Depth, Theme};

/// All that outlives a reload.
struct Repl {
    engine: Engine,
    /// The command line, as `repl.flags` shows it, and as the options that runs start from.
    flags: Value,
    options: RunOptions,
    /// Lines are read and written with no editor and no styles.
    is_plain: bool,
    has_person: bool,
    screen: Arc<Mutex<Screen>>,
    /// Held by whoever reads keys or draws.
    console: Mutex<KeyboardLock>,
    type_ahead: Mutex<TypeAhead>,
    bindings: Mutex<Bindings>,
    history: Mutex<History>,
    tasks: Tasks,
    scripts: Mutex<Option<Arc<Scripts>>>,
    /// What scripts keep on the `repl` handle.
    state: Mutex<rhai::Map>,
    /// Makes the line editor return.
    wake: Arc<AtomicBool>,
    /// How often the user has asked to stop since the last prompt, and what the script has computed since.
    interrupts: AtomicU64,
    operations_since: AtomicU64,
    eval_scope: Mutex<natives::EvalScope>,
    end: CancellationToken,
}

/// Runs the REPL on the engine that `build` makes, until the user leaves or `end` is cancelled. Gives the exit code.
pub async fn run(
    mut builder: Builder,
    build: impl AsyncFnOnce(Builder) -> Result<Engine>,
    options: RunOptions,
    flags: Value,
    end: CancellationToken,
) -> Result<u8> {
    let has_person = std::io::stdin().is_terminal();
    // The line editor draws on stderr.
    let has_screen = *STDOUT_IS_TERMINAL && std::io::stderr().is_terminal();
    let is_plain = !has_person || !has_screen || std::env::var("TERM").is_ok_and(|it| it == "dumb");
    let depth = if is_plain { Depth::Plain } else { Depth::of_terminal() };
    let screen = Arc::new(Mutex::new(Screen::new(Theme::load(None, "default", "dark", depth)?)));
    let printed = screen.clone();
    builder.printer = Some(Arc::new(move |_, line| printed.lock().print(&Text::plain(line))));
    // Piped input ends before a slow server starts, so wait for it then.
    builder.controls.skips_slow_servers = has_person;
    let engine = build(builder).await?;
    let repl = Arc::new(Repl {
        flags,
        history: History::open(&engine.runtime().config.paths).into(),
        console: KeyboardLock::by_editor().into(),
        type_ahead: Mutex::default(),
        bindings: Mutex::default(),
        tasks: Tasks::default(),
        scripts: Mutex::default(),
        state: Mutex::default(),
        wake: Arc::default(),
        interrupts: 0.into(),
        operations_since: 0.into(),
        eval_scope: Mutex::default(),
        end,
        engine,
        options,
        is_plain,
        has_person,
        screen,
    });
    if has_person {
        repl.engine.services.controls.write().user = Some(Arc::new(Dispatcher(repl.clone())));
    }
    let mut interrupts = signal(SignalKind::interrupt())?;
    let _hold = (!is_plain).then(terminal::RawMode::take);
    let (host, driven) = (Arc::new(repl.engine.invocation(repl.end.clone())), repl.clone());
    let mut driving = std::pin::pin!(host.on_thread(move |_| driver::run(&driven)));
    let (mut was_stopped, mut is_ending) = (false, false);
    let ended = loop {
        tokio::select! {
            ended = &mut driving => break ended,
            () = repl.end.cancelled(), if !is_ending => {
                is_ending = true;
                repl.wake.store(true, Relaxed);
            }
            _ = interrupts.recv() => {
                repl.interrupt();
                // With nobody at a keyboard, the lines still to come were not meant to run without this one.
                was_stopped = !has_person;
                if was_stopped {
                    repl.end.cancel();
                }
            }
        }
    };
    repl.screen.lock().rest();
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

impl Repl {
    fn scripts(&self) -> Arc<Scripts> {
        self.scripts.lock().clone().expect("scripts are loaded before anything calls them")
    }

    /// Calls a function of the script, and reports its error.
    fn hook(self: &Arc<Self>, function: &str, args: impl IntoIterator<Item = Dynamic>) -> Option<Dynamic> {
        self.scripts().call(self, function, args).inspect_err(|error| self.report(error)).ok()
    }

    /// An error in words. A place in a shipped script means nothing to the user, unless they ask for more.
    fn describe(&self, error: &Error) -> String {
        let whole = error.to_string();
        if whole.starts_with("builtin/") && self.flags["verbose"] != true { error.message().into() } else { whole }
    }

    fn report(self: &Arc<Self>, error: &Error) {
        if self.end.is_cancelled() {
            return;
        }
        self.forget_interrupts();
        let said = if error.kind() == ErrorKind::Interrupted { "interrupted".into() } else { self.describe(error) };
        if self.scripts().call(self, "on_error", [said.as_str().into()]).is_err() {
            self.screen.lock().print(&Text::plain(&format!("error: {said}")));
        }
    }

    /// Stops the script's work, and keeps the conversation.
    fn interrupt(&self) {
        self.interrupts.fetch_add(1, Relaxed);
        self.type_ahead.lock().unqueue();
        self.scripts.lock().iter().for_each(|scripts| scripts.invocation.interrupt());
    }

    fn forget_interrupts(&self) {
        self.interrupts.store(0, Relaxed);
        self.operations_since.store(0, Relaxed);
    }

    fn set_draft(&self, draft: String) {
        let mut type_ahead = self.type_ahead.lock();
        if type_ahead.draft != draft {
            (type_ahead.draft, type_ahead.cursor) = (draft, None);
        }
    }
}
