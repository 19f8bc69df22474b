//! One background process: its unread output, its input, and waiting on it.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use regex::RegexBuilder;
use rhagent_config::Keys;
use rhagent_core::text::decode_piece;
use rhagent_core::{Error, Result};
use rhagent_sandbox::process::{Capture, Child, exit_code};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::unix::pipe;
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::confine::Confined;
use crate::terminal;

/// How much unread output is kept at each end.
const KEPT_BYTES: usize = 4 << 20;
/// How much of an unfinished line is searched again when more of it comes.
const LONGEST_LINE: usize = 16 << 10;

pub struct Process {
    pub command: String,
    /// `None` outside the sandbox.
    pub confined: Option<Confined>,
    /// What it has printed since the last report.
    unread: Mutex<Capture>,
    stdin: tokio::sync::Mutex<Option<pipe::Sender>>,
    /// Its exit code. Receivers also wake when it prints.
    code: watch::Sender<Option<i32>>,
    stop: CancellationToken,
}

/// What ended a wait.
pub enum Awaited {
    /// The pattern appeared in this line.
    Line(String),
    End,
    Time,
}

impl Process {
    /// Takes charge of `child`, which ends when `stop` is cancelled.
    pub fn supervise(
        mut child: Child,
        command: String,
        confined: Option<Confined>,
        stop: CancellationToken,
    ) -> Arc<Self> {
        let (unread, stdin) = (Capture::new(KEPT_BYTES).into(), child.stdin.take().into());
        let process = Arc::new(Self { command, confined, unread, stdin, code: watch::Sender::new(None), stop });
        tokio::spawn(process.clone().read_until_end(child));
        process
    }

    async fn read_until_end(self: Arc<Self>, mut child: Child) {
        let mut pipe = child.stdout.take();
        let mut reading = std::pin::pin!(futures::future::maybe_done(async {
            let mut chunk = Vec::with_capacity(16 << 10);
            while let Some(open) = &mut pipe
                && let Ok(1..) = open.read_buf(&mut chunk).await
            {
                self.unread.lock().push(&chunk);
                self.code.send_replace(None);
                chunk.clear();
            }
        }));
        // It counts as running while it, or a job that it started, can still print.
        let ended = async { tokio::join!(child.wait(), reading.as_mut()) };
        self.stop.run_until_cancelled(ended).await;
        child.stop().await;
        let _ = timeout(Duration::from_millis(100), reading).await;
        self.code.send_replace(Some(child.wait().await.map_or(-1, exit_code)));
        self.stdin.lock().await.take();
    }

    pub fn code(&self) -> Option<i32> {
        *self.code.borrow()
    }

    pub fn was_stopped(&self) -> bool {
        self.stop.is_cancelled()
    }

    pub async fn stop(&self) {
        self.stop.cancel();
        self.wait(Duration::from_secs(10), None).await;
    }

    /// Takes the unread output. What may be the start of a key stays behind, until it can be masked whole.
    pub fn take_output(&self, keys: &Keys) -> String {
        let mut unread = self.unread.lock();
        let mut text = unread.take().text;
        if self.code().is_none() {
            keys.mask_in_place(&mut text);
            unread.push(text.split_off(text.len() - keys.unfinished_key(&text)).as_bytes());
        }
        text
    }

    /// Waits for the end, or for unread output that matches `until`. A pattern that is no regex is taken literally.
    pub async fn wait(&self, longest: Duration, until: Option<&str>) -> Awaited {
        let build = |pattern: &str| RegexBuilder::new(pattern).multi_line(true).build().ok();
        let pattern = until.and_then(|pattern| build(pattern).or_else(|| build(&regex::escape(pattern))));
        let mut changes = self.code.subscribe();
        let watch = async {
            let mut searched = 0;
            loop {
                let has_ended = changes.borrow_and_update().is_some();
                if let Some(line) = pattern.as_ref().and_then(|pattern| self.find(pattern, &mut searched)) {
                    return Awaited::Line(line);
                }
                if has_ended || changes.changed().await.is_err() {
                    return Awaited::End;
                }
            }
        };
        timeout(longest, watch).await.unwrap_or(Awaited::Time)
    }

    /// The first matching line after `searched` bytes, which then moves on to the start of the unfinished line.
    fn find(&self, pattern: &regex::Regex, searched: &mut usize) -> Option<String> {
        let (bytes, total) = {
            let unread = self.unread.lock();
            // Another call may have taken the output meanwhile.
            (unread.since(if *searched > unread.total { 0 } else { *searched }), unread.total)
        };
        *searched = total - bytes.iter().rev().take(LONGEST_LINE).take_while(|byte| **byte != b'\n').count();
        let printed = decode_piece(&bytes);
        // A state that was drawn over has still appeared.
        let printed = printed.replace("\r\n", "\n").replace('\r', "\n");
        let text = terminal::plain(&printed);
        let found = pattern.find(&text)?;
        let start = text[..found.start()].rfind('\n').map_or(0, |end| end + 1);
        Some(text[start..].lines().next().unwrap_or_default().into())
    }

    /// Writes to its stdin, and gives it a moment to answer.
    pub async fn send(&self, text: &str, close: bool) -> Result<()> {
        const WAIT_FOR_READER: Duration = Duration::from_secs(10);
        const WAIT_FOR_ANSWER: Duration = Duration::from_secs(2);
        const PAUSE_AFTER_ANSWER: Duration = Duration::from_millis(100);
        let mut changes = self.code.subscribe();
        {
            let mut stdin = self.stdin.lock().await;
            let closed = || Error::failed("the process has ended, or its stdin is closed; check_process says which");
            let written = timeout(WAIT_FOR_READER, stdin.as_mut().ok_or_else(closed)?.write_all(text.as_bytes())).await;
            let stalled = |_| Error::failed("the process does not read its stdin, so only part of the text was sent");
            written.map_err(stalled)?.map_err(|_| closed())?;
            stdin.take_if(|_| close);
        }
        let answer = async {
            let _ = changes.changed().await;
            while self.code().is_none() && timeout(PAUSE_AFTER_ANSWER, changes.changed()).await.is_ok() {}
        };
        let _ = timeout(WAIT_FOR_ANSWER, answer).await;
        Ok(())
    }
}
