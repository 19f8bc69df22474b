//! The front end with no line editor: for a pipe, or a terminal that can do little.

use crate::session::is_news;
use parking_lot::Mutex;
use rhagent_core::Event;
use std::io::BufRead;
use std::sync::Arc;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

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
    /// The line that is being read. It outlasts a wait that news has ended.
    reading: Mutex<Option<oneshot::Receiver<Option<Vec<u8>>>>>,
    /// Cancelled when there is something to show, or a message that may begin a turn.
    news: Mutex<CancellationToken>,
}

pub fn run(session: &Arc<Session>, has_person: bool) -> Result<u8> {
    let (reading, news) = Default::default();
    let (lines, shown) = (Arc::new(Lines { session: session.clone(), has_person, reading, news }), session.clone());
    std::thread::spawn(move || {
        while !shown.end.is_cancelled() {
            terminal::draw(&shown.screen);
            std::thread::sleep(FRAME);
        }
    });
    let mut history = has_person.then(|| History::open(&session.engine.config().paths));
    hooks::start(session, lines.clone())?;
    while !session.end.is_cancelled() {
        let news = CancellationToken::new();
        *lines.news.lock() = news.clone();
        let (prompt, _) = hooks::next_prompt(session);
        let line = match session.next_queued() {
            None if session.wake_up() => continue,
            queued => queued.or_else(|| lines.read(&prompt, &news)),
        };
        let Some(line) = line else { if lines.reading.lock().is_some() { continue } else { break } };
        if let Some(history) = &mut history {
            history.add(&line, &session.engine.config().keys);
        }
        session.hook("on_line", [line.into()]);
    }
    Ok(hooks::quit(session))
}

impl Lines {
    /// The prompt is shown only to a person. At `news` there is no line yet, and the next call reads on.
    fn read(&self, prompt: &Text, news: &CancellationToken) -> Option<String> {
        terminal::rest(&self.session.screen);
        if self.has_person {
            let write = if *console::STDOUT_IS_TERMINAL { console::write_out } else { console::write_err };
            write(&prompt.unstyled());
        }
        let mut reading = self.reading.lock();
        let read = reading.get_or_insert_with(|| {
            let (send, read) = oneshot::channel();
            std::thread::spawn(move || {
                let mut line = Vec::new();
                let length = std::io::stdin().lock().read_until(b'\n', &mut line);
                let _ = send.send(length.is_ok_and(|length| length > 0).then_some(line));
            });
            read
        });
        let line = futures::executor::block_on(self.session.end.run_until_cancelled(news.run_until_cancelled(read)))??;
        *reading = None;
        let line = line.ok()??;
        Some(decode(&line).trim_end_matches(['\n', '\r']).into())
    }
}

impl FrontEnd for Lines {
    fn check(&self, call: CallHook) -> Result<()> {
        hooks::prompt(call).map(drop)
    }

    fn begins_turns(&self) -> bool {
        self.has_person
    }

    fn notice(&self, event: &Event) {
        if is_news(event) {
            self.news.lock().cancel();
        }
    }

    /// A pipe's lines are prompts, so they never answer a question.
    fn read_line(&self, prompt: &Text) -> Result<Option<String>> {
        Ok(self.has_person.then(|| self.read(prompt, &CancellationToken::new())).flatten())
    }
}
