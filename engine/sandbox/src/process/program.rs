//! Runs a program to its end. The shell tool, `exec` and the REPL's `!` all come through here.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;

use futures::future::OptionFuture;
use rhagent_core::{Error, Output, Result};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::unix::pipe::Receiver;

use super::{Capture, Child, Children, Launch};

/// A command that prints more than this is taken to be endless.
const MAX_OUTPUT: usize = 256 << 20;
/// How long output is awaited after the exit, when a background job keeps the pipe open.
const WAIT_AFTER_EXIT: Duration = Duration::from_millis(20);
/// The same for a confined command, whose jobs are then killed. One may be a `tee` that has yet to start.
const WAIT_BEFORE_KILL: Duration = Duration::from_millis(300);

type OnOutput<'a> = &'a (dyn Fn(&[u8]) + Sync);

/// A program to run, and the limits on it.
pub struct Program<'a> {
    pub launch: Launch,
    /// Written to its stdin, if the launch asks for a pipe.
    pub input: &'a str,
    pub timeout: Duration,
    /// How many bytes to keep of each end of its output.
    pub keep: usize,
    /// Gets its output as it comes.
    pub on_output: OnOutput<'a>,
    /// Time that does not count toward the timeout. It is locked while it grows.
    pub waited: Option<&'a tokio::sync::Mutex<Duration>>,
    /// Ends the wait, and leaves the program running.
    pub leave: Option<&'a tokio::sync::Notify>,
}

/// What a program left behind. `code` is `Err` with the reason when we stopped it.
pub struct Finished {
    pub stdout: Output,
    pub stderr: Output,
    pub code: Result<i32, String>,
    /// The program, if it was left running.
    pub running: Option<Child>,
}

impl Program<'_> {
    pub fn new(launch: Launch, timeout: Duration, keep: usize) -> Self {
        Self { launch, input: "", timeout, keep, on_output: &|_| {}, waited: None, leave: None }
    }

    /// Runs it until it exits. Dropping the future kills it.
    pub async fn run(self, children: &Children) -> Result<Finished> {
        let Self { launch, input, timeout, keep, on_output, waited, leave } = self;
        let patience = if launch.confinement.is_some() { WAIT_BEFORE_KILL } else { WAIT_AFTER_EXIT };
        let program = launch.program.display().to_string();
        let mut child =
            children.spawn(launch).map_err(|error| Error::failed(format!("cannot start {program}: {error}")))?;
        let (stdin, mut stdout, mut stderr) = (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let (mut out, mut err) = (Capture::new(keep), Capture::new(keep));
        let code = 'wait: {
            let feed = async {
                if let Some(mut stdin) = stdin {
                    // A program need not read all of its input.
                    let _ = stdin.write_all(input.as_bytes()).await;
                }
                Ok(())
            };
            let mut exchange = std::pin::pin!(futures::future::maybe_done(async {
                tokio::try_join!(feed, drain(&mut stdout, &mut out, on_output), drain(&mut stderr, &mut err, on_output))
            }));
            let endless = async {
                exchange.as_mut().await;
                if exchange.as_mut().output_mut().is_some_and(|read| read.is_ok()) {
                    std::future::pending::<()>().await;
                }
            };
            let code = tokio::select! {
                status = child.exit() => Ok(exit_code(status?)),
                () = endless => Err(format!("stopped after {} MB of output", MAX_OUTPUT >> 20)),
                () = run_out(timeout, waited) => Err(format!("timed out after {} s", timeout.as_secs_f64())),
                Some(()) = OptionFuture::from(leave.map(|it| it.notified())) => break 'wait None,
            };
            if code.is_err() {
                child.stop().await;
            }
            let _ = tokio::time::timeout(patience, exchange).await;
            if code.is_ok() {
                child.wait().await?;
            }
            Some(code)
        };
        let Some(code) = code else {
            (child.stdout, child.stderr) = (stdout, stderr);
            return Ok(Finished { stdout: out.take(), stderr: err.take(), code: Ok(0), running: Some(child) });
        };
        child.release();
        // A background job would die at its next write if nobody read on.
        for mut open in [stdout, stderr].into_iter().flatten() {
            tokio::spawn(async move {
                tokio::io::copy(&mut (&mut open).take(MAX_OUTPUT as u64), &mut tokio::io::sink()).await
            });
        }
        Ok(Finished { stdout: out.take(), stderr: err.take(), code, running: None })
    }
}

async fn run_out(mut time: Duration, waited: Option<&tokio::sync::Mutex<Duration>>) {
    loop {
        tokio::time::sleep(time).await;
        let Some(waited) = waited else { return };
        time = std::mem::take(&mut *waited.lock().await);
        if time.is_zero() {
            return;
        }
    }
}

/// Reads a pipe to its end and closes it. Fails if there seems to be no end.
async fn drain(pipe: &mut Option<Receiver>, capture: &mut Capture, on_output: OnOutput<'_>) -> Result<(), ()> {
    let mut chunk = Vec::with_capacity(64 << 10);
    while let Some(open) = pipe {
        chunk.clear();
        match open.read_buf(&mut chunk).await {
            Ok(1..) if capture.total > MAX_OUTPUT => return Err(()),
            Ok(1..) => {
                capture.push(&chunk);
                on_output(&chunk);
            }
            _ => *pipe = None,
        }
    }
    Ok(())
}

/// The exit code as a shell would give it.
pub fn exit_code(status: ExitStatus) -> i32 {
    status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0))
}
