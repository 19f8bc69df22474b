//! Runs the command after a `!`. The user sees what it prints, and that is kept for the model.

use std::time::Duration;

use parking_lot::Mutex;
use rhagent_core::script::{Fallible, Invocation};
use rhagent_core::text::{cap, decode_piece};
use rhagent_host::HostedLibrary;
use rhagent_sandbox::process::{Launch, Program};
use rhagent_tools::terminal::plain as as_seen;
use serde_json::{Value, json};

use super::state::Session;
use crate::view::text::Text;

/// The user is there to stop it.
const NO_LIMIT: Duration = Duration::from_secs(365 * 86_400);

/// Gives the command's `code` and `output`.
pub fn run(session: &Session, invocation: &Invocation, command: &str) -> Fallible<Value> {
    let (library, cwd) = (session.engine.library(), invocation.cwd());
    let (keys, limits) = (&library.config.keys, &library.config.limits);
    let show = |line: &[u8]| session.screen.lock().print(&Text::plain(&keys.mask(&as_seen(&decode_piece(line)))));
    let unfinished = Mutex::new(Vec::new());
    let on_output = &|bytes: &[u8]| {
        let mut unfinished = unfinished.lock();
        unfinished.extend(bytes);
        if let Some(end) = memchr::memrchr(b'\n', &unfinished) {
            unfinished.drain(..=end).as_slice()[..end].split(|byte| *byte == b'\n').for_each(show);
        }
    };
    let run = |launch| {
        let program = Program { on_output, ..Program::new(launch, NO_LIMIT, limits.result_bytes.get()) };
        invocation.wait_for_work(program.run(&library.environment().children))
    };
    let finished = match session.front_end().run_on_terminal(command, &cwd, &run)? {
        Some(finished) => Ok(finished),
        None => run(Launch::new(&["bash", "-c", command], &cwd)),
    };
    Some(unfinished.into_inner()).filter(|rest| !rest.is_empty()).inspect(|rest| show(rest));
    let finished = finished?;
    let text = keys.mask(&as_seen(&finished.stdout.text)).into_owned();
    let output = cap(&text, limits.result_lines.get(), limits.result_bytes.get(), finished.stdout.dropped);
    Ok(json!({ "code": finished.code.ok(), "output": output }))
}
