//! The process behind a stdio server.
//!
//! Its stderr never reaches the screen. It is drained, so that the server cannot block on it, and its end is kept
//! to explain a failure.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rhagent_core::json::whole_characters;
use rhagent_core::text::decode_piece;
use rhagent_core::text::{MESSAGE_LIMIT, decode, shorten};
use rhagent_core::{Error, Result};
use rhagent_sandbox::process::{Child, Children, Launch};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};
use tokio::net::unix::pipe;
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tokio_util::bytes::Bytes;
use tokio_util::io::StreamReader;

use crate::target::Hidden;

const KEPT_BYTES: usize = 16 << 10;
const SHOWN_LINES: usize = 8;
/// How long a server has to leave by itself once its input is closed.
const FAREWELL: Duration = Duration::from_millis(500);

pub struct Process {
    child: Child,
    tail: Arc<Mutex<Vec<u8>>>,
    drain: JoinHandle<()>,
}

impl Process {
    /// The running process, with its output and input.
    pub fn start(
        launch: &Launch,
        children: &Children,
    ) -> Result<(Self, (impl AsyncRead + Unpin + use<>, pipe::Sender))> {
        let mut child = children.spawn(launch.clone())?;
        let pipes = child.stdout.take().zip(child.stdin.take()).zip(child.stderr.take());
        let ((output, input), stderr) = pipes.ok_or_else(|| Error::failed("its pipes could not be opened"))?;
        let tail = Arc::default();
        let drain = tokio::spawn(drain(stderr, Arc::clone(&tail)));
        Ok((Self { child, tail, drain }, (mended(output), input)))
    }

    /// Ends when the process fails. A launcher that succeeds may have left the real server running.
    pub async fn crashed(&mut self) {
        if self.child.wait().await.is_ok_and(|status| status.success()) {
            pending().await
        }
    }

    /// Ends it and all that it started, once its input is closed. Says how it went, for an error message.
    pub async fn stop(mut self, hidden: &Hidden) -> String {
        let status = timeout(FAREWELL, self.child.wait()).await.ok().and_then(|status| status.ok());
        self.child.stop().await;
        let _ = timeout(FAREWELL, &mut self.drain).await;
        let mut report = status.filter(|status| !status.success()).map(|it| format!(" ({it})")).unwrap_or_default();
        // Values are hidden before lines are cut, or half of one could get through.
        let tail = hidden.scrub(&decode(&self.tail.lock()));
        let lines: Vec<&str> = tail.lines().filter(|line| !line.trim().is_empty()).collect();
        for line in &lines[lines.len().saturating_sub(SHOWN_LINES)..] {
            report += &format!("\n  stderr: {}", shorten(line, 200));
        }
        report
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.drain.abort();
    }
}

/// Its output with broken characters replaced. rmcp would drop such a line, and its call would wait in vain.
fn mended(output: pipe::Receiver) -> impl AsyncRead + Unpin {
    let lines = futures::stream::try_unfold(BufReader::new(output), |mut output| async {
        let mut line = Vec::new();
        (&mut output).take(MESSAGE_LIMIT as u64).read_until(b'\n', &mut line).await?;
        let line = Bytes::from(whole_characters(&decode_piece(&line)).into_owned());
        Ok::<_, std::io::Error>((!line.is_empty()).then_some((line, output)))
    });
    StreamReader::new(Box::pin(lines))
}

async fn drain(mut stderr: pipe::Receiver, tail: Arc<Mutex<Vec<u8>>>) {
    let mut chunk = vec![0; 64 << 10];
    while let Ok(length @ 1..) = stderr.read(&mut chunk).await {
        let mut tail = tail.lock();
        tail.extend(&chunk[..length]);
        if let Some(excess @ 1..) = tail.len().checked_sub(KEPT_BYTES) {
            let line_end = tail[excess..].iter().position(|byte| *byte == b'\n');
            let cut = line_end.map_or(tail.len(), |at| excess + at);
            tail.drain(..cut);
        }
    }
}
