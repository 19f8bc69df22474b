//! The front end with no line editor: for a pipe, or a terminal that can do little.

use std::io::BufRead;
use std::sync::Arc;

use rhagent_core::Result;
use rhagent_core::text::decode;

use super::history::History;
use super::hooks;
use super::terminal::{self, FRAME};
use crate::console;
use crate::session::{CallHook, FrontEnd, Session};
use crate::view::text::Text;

struct Lines {
    session: Arc<Session>,
    /// Someone is typing on stdin.
    has_person: bool,
}

pub fn run(session: &Arc<Session>, has_person: bool) -> Result<u8> {
    let (lines, shown) = (Arc::new(Lines { session: session.clone(), has_person }), session.clone());
    std::thread::spawn(move || {
        while !shown.end.is_cancelled() {
            terminal::draw(&shown.screen);
            std::thread::sleep(FRAME);
        }
    });
    let mut history = has_person.then(|| History::open(&session.engine.config().paths));
    hooks::start(session, lines.clone())?;
    while !session.end.is_cancelled() {
        let (prompt, _) = hooks::next_prompt(session);
        let Some(line) = session.next_queued().or_else(|| lines.read(&prompt)) else { break };
        if let Some(history) = &mut history {
            history.add(&line, &session.engine.config().keys);
        }
        session.hook("on_line", [line.into()]);
    }
    Ok(hooks::quit(session))
}

impl Lines {
    /// The prompt is shown only to a person.
    fn read(&self, prompt: &Text) -> Option<String> {
        terminal::rest(&self.session.screen);
        if self.has_person {
            let write = if *console::STDOUT_IS_TERMINAL { console::write_out } else { console::write_err };
            write(&prompt.unstyled());
        }
        let (send, read) = tokio::sync::oneshot::channel();
        std::thread::spawn(move || {
            let mut line = Vec::new();
            let length = std::io::stdin().lock().read_until(b'\n', &mut line);
            let _ = send.send(length.is_ok_and(|length| length > 0).then_some(line));
        });
        let line = futures::executor::block_on(self.session.end.run_until_cancelled(read))?.ok()??;
        Some(decode(&line).trim_end_matches(['\n', '\r']).into())
    }
}

impl FrontEnd for Lines {
    fn check(&self, call: CallHook) -> Result<()> {
        hooks::prompt(call).map(drop)
    }

    /// A pipe's lines are prompts, so they never answer a question.
    fn read_line(&self, prompt: &Text) -> Result<Option<String>> {
        Ok(self.has_person.then(|| self.read(prompt)).flatten())
    }
}
