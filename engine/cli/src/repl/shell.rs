//! Lends the terminal to the command after a `!`, and keeps what it prints.

use std::io::Write;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use rhagent_core::Error;
use rhagent_core::script::Fallible;
use rhagent_sandbox::process::terminal::PseudoTerminal;
use rhagent_sandbox::process::{Capture, Finished, Launch};

use super::keys::KeyboardLock;
use super::state::Repl;
use super::terminal;
use crate::console::write_raw;
use crate::session::RunCommand;

/// It opens the terminal, which makes that its session's own. Jobs that it leaves behind are to outlive it.
const ON_TERMINAL: &str = r#"trap '' HUP; exec <>"$0" >&0 2>&0; exec bash -c "$1""#;
/// The user is there, so these are as they set them. Pagers stay off, so that the output is whole.
const USERS_OWN: [&str; 4] = ["GIT_EDITOR", "EDITOR", "VISUAL", "GIT_TERMINAL_PROMPT"];

pub fn run(repl: &Repl, command: &str, cwd: &Path, run: RunCommand) -> Fallible<Finished> {
    let device = PseudoTerminal::open().map_err(|error| Error::failed(format!("cannot lend the terminal: {error}")))?;
    let mut launch = Launch::new(&["bash", "-c", ON_TERMINAL, &device.path, command], cwd);
    launch.env.retain(|(name, _)| USERS_OWN.iter().all(|own| name != own));
    launch.env.extend(USERS_OWN.iter().filter_map(|name| Some((name.into(), std::env::var_os(name)?))));

    let mut console = repl.console.lock();
    terminal::rest(&repl.session.screen);
    write_raw("\x1b[?2004l\x1b[?25h");
    let keep = repl.session.engine.config().settings.limits.result_bytes.get();
    let (has_ended, mut capture) = (AtomicBool::new(false), Capture::new(keep));
    let finished = std::thread::scope(|scope| {
        scope.spawn(|| {
            device.relay(&has_ended, |bytes| {
                capture.push(bytes);
                let mut stdout = std::io::stdout().lock();
                let _ = stdout.write_all(bytes).and_then(|()| stdout.flush());
            })
        });
        let finished = repl.session.tasks.uninterrupted(|| run(launch));
        has_ended.store(true, Relaxed);
        finished
    });
    let stdout = capture.take();
    write_raw(if stdout.text.is_empty() || stdout.text.ends_with('\n') { "\x1b[0m" } else { "\x1b[0m\r\n" });
    terminal::listen();
    *console = KeyboardLock::by_editor();
    Ok(Finished { stdout, ..finished? })
}
