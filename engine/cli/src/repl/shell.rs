//! Runs the command after a `!`. It gets the terminal, and what it prints is kept for the model.

use std::io::Write;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::Mutex;
use rhagent_core::text::{cap, decode_piece};
use rhagent_core::{Error, Output};
use rhagent_host::script::{Fallible, Invocation};
use rhagent_sandbox::process::terminal::PseudoTerminal;
use rhagent_sandbox::process::{Capture, Launch, Program};
use rhagent_tools::terminal::plain as as_seen;
use serde_json::{Value, json};

use super::keys::KeyboardLock;
use super::state::Repl;
use super::text::Text;
use super::{screen, terminal};

/// It opens the terminal, which makes that its session's own. Jobs that it leaves behind are to outlive it.
const ON_TERMINAL: &str = r#"trap '' HUP; exec <>"$0" >&0 2>&0; exec bash -c "$1""#;
/// The user is there, so these are as they set them. Pagers stay off, so that the output is whole.
const USERS_OWN: [&str; 4] = ["GIT_EDITOR", "EDITOR", "VISUAL", "GIT_TERMINAL_PROMPT"];

/// Gives the command's `code` and `output`.
pub fn run(repl: &Repl, invocation: &Invocation, command: &str) -> Fallible<Value> {
    let library = repl.engine.library();
    let (keys, limits) = (&library.config.keys, &library.config.settings.limits);
    let run = |launch, on_output: &(dyn Fn(&[u8]) + Sync)| {
        let program =
            Program { on_output, ..Program::new(launch, Duration::from_secs(365 * 86_400), limits.result_bytes.get()) };
        invocation.wait_for_work(program.run(&library.environment.children))
    };
    let (code, output) = if repl.is_plain {
        let unfinished = Mutex::new(Vec::new());
        let show = |line: &[u8]| repl.screen.lock().print(&Text::plain(&keys.mask(&as_seen(&decode_piece(line)))));
        let finished = run(Launch::new(&["bash", "-c", command], &invocation.cwd()), &|bytes| {
            let mut unfinished = unfinished.lock();
            unfinished.extend(bytes);
            let end = memchr::memrchr(b'\n', &unfinished).map_or(0, |at| at + 1);
            unfinished
                .drain(..end)
                .as_slice()
                .split_inclusive(|byte| *byte == b'\n')
                .for_each(|line| show(&line[..line.len() - 1]));
        });
        Some(unfinished.into_inner()).filter(|rest| !rest.is_empty()).inspect(|rest| show(rest));
        finished.map(|finished| (finished.code, finished.stdout))?
    } else {
        let device =
            PseudoTerminal::open().map_err(|error| Error::failed(format!("cannot lend the terminal: {error}")))?;
        let mut launch = Launch::new(&["bash", "-c", ON_TERMINAL, &device.path, command], &invocation.cwd());
        launch.env.retain(|(name, _)| USERS_OWN.iter().all(|own| name != own));
        launch.env.extend(USERS_OWN.iter().filter_map(|name| Some((name.into(), std::env::var_os(name)?))));
        let (finished, output) = lend_terminal(repl, device, limits.result_bytes.get(), || run(launch, &|_| {}));
        (finished?.code, output)
    };
    let text = keys.mask(&as_seen(&output.text)).into_owned();
    Ok(
        json!({ "code": code.ok(), "output": cap(&text, limits.result_lines.get(), limits.result_bytes.get(), output.dropped) }),
    )
}

fn lend_terminal<T>(repl: &Repl, device: PseudoTerminal, keep: usize, run: impl FnOnce() -> T) -> (T, Output) {
    let mut console = repl.console.lock();
    repl.screen.lock().rest();
    screen::write("\x1b[?2004l\x1b[?25h");
    let (has_ended, mut capture) = (AtomicBool::new(false), Capture::new(keep));
    let finished = std::thread::scope(|scope| {
        scope.spawn(|| {
            device.relay(&has_ended, |bytes| {
                capture.push(bytes);
                let mut stdout = std::io::stdout().lock();
                let _ = stdout.write_all(bytes).and_then(|()| stdout.flush());
            })
        });
        let finished = repl.tasks.uninterrupted(run);
        has_ended.store(true, Relaxed);
        finished
    });
    let output = capture.take();
    screen::write(if output.text.is_empty() || output.text.ends_with('\n') { "\x1b[0m" } else { "\x1b[0m\r\n" });
    terminal::listen();
    *console = KeyboardLock::by_editor();
    (finished, output)
}
