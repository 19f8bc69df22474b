//! `run_shell`, and the running of a program to its end.

use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::unix::pipe::Receiver;

use super::capture::Capture;
use super::{FunctionTool, Workspace, builtin};
use crate::sandbox::{self, Children, Launch};
use crate::types::{Error, Output, Result, ToolContext};

/// A command that prints more than this is taken to be endless.
const MOST_OUTPUT: usize = 256 << 20;
/// How long output is awaited after the exit, when a background job keeps the pipe open.
const LAST_WORDS: Duration = Duration::from_millis(20);

#[derive(Deserialize, JsonSchema)]
struct Args {
    command: String,
    timeout_seconds: Option<f64>,
}

/// What a program left behind. `code` is `Err` with the reason when we stopped it.
pub struct Finished {
    pub stdout: Output,
    pub stderr: Output,
    pub code: Result<i32, String>,
}

pub fn tool(workspace: Arc<Workspace>, read_only: bool) -> FunctionTool {
    let description = match read_only {
        true => "Run a bash command in a read-only shell: no changes to files, no network. $TMPDIR is writable.",
        false => "Run a bash command, with no input. Each call starts in the working directory.",
    };
    builtin("run_shell", description, move |args, context| run(workspace.clone(), args, context))
}

async fn run(workspace: Arc<Workspace>, args: Args, context: ToolContext) -> Result<Output> {
    let limits = &workspace.config.settings.limits;
    let seconds = args.timeout_seconds.filter(|seconds| *seconds > 0.0).unwrap_or(limits.shell_seconds.get() as f64);
    let timeout =
        Duration::try_from_secs_f64(seconds.min(limits.max_shell_seconds.get() as f64)).map_err(Error::failed)?;
    let launch = workspace.launch(&["bash", "-c", &args.command], context.cwd(), context.confined);
    let Finished { stdout: mut output, code, .. } =
        run_program(&workspace.children, launch, "", timeout, limits.result_bytes.get()).await?;
    let code = code.map_err(|why| {
        let so_far = workspace.config.keys.mask(&output.text);
        let so_far = crate::types::text::cap(
            &so_far,
            limits.result_lines.get() / 2,
            limits.result_bytes.get() / 2,
            output.dropped,
        );
        Error::failed(format!("{why}. For a server or a watcher, use start_process.\n{so_far}"))
    })?;
    output.value = Some(json!({ "output": output.text, "code": code }));
    let refusals = output.text.lines().filter(|line| {
        context.confined && (code != 0 || is_complaint(line, &args.command)) && sandbox::hit_the_wall(line)
    });
    // A key file is hidden on purpose, so that is no reason to offer an unconfined run.
    let (of_keys, others): (Vec<_>, Vec<_>) = refusals.partition(|line| names_any(line, &workspace.config.keys.files));
    let met_keys = !of_keys.is_empty();
    output.hit_the_wall = !others.is_empty();
    let notes = [
        (output.text.is_empty(), "[no output]"),
        (code != 0, &format!("[exit code {code}]")),
        (output.hit_the_wall, "[This shell is read-only and has no network. Trying again will not help.]"),
        (met_keys, "[Files that may hold keys are hidden from agents.]"),
        (context.confined && code != 0 && !output.hit_the_wall && !met_keys, "[Reminder: this command ran read-only.]"),
    ];
    for (_, note) in notes.into_iter().filter(|(applies, _)| *applies) {
        let gap = if output.text.is_empty() || output.text.ends_with('\n') { "" } else { "\n" };
        output.text.extend([gap, note]);
    }
    Ok(output)
}

/// Whether a line reads as a program's own message, such as `sort: …`, and not as text that the program printed.
fn is_complaint(line: &str, command: &str) -> bool {
    line.split_once(": ").is_some_and(|(speaker, _)| {
        ["bash", "sh", "fatal", "error", "warning"].contains(&speaker)
            || (speaker.ends_with("Error") && speaker.chars().all(|c| c.is_alphanumeric() || c == '.'))
            || command.split(|c: char| !(c.is_alphanumeric() || "-_".contains(c))).any(|word| word == speaker)
    })
}

/// Whether a message speaks of a file with the name of one of `files`.
fn names_any(line: &str, files: &[PathBuf]) -> bool {
    let is_hidden = |word: &str| files.iter().any(|file| file.ends_with(word) && file.exists());
    line.split([' ', '/', ':', '\'', '"']).any(|word| !word.is_empty() && is_hidden(word))
}

/// Runs a program until it exits, keeping `keep` bytes of each end of its output. Dropping the future kills it.
pub async fn run_program(
    children: &Children,
    launch: Launch,
    input: &str,
    timeout: Duration,
    keep: usize,
) -> Result<Finished> {
    let program = launch.program.display().to_string();
    let mut child =
        children.spawn(launch).map_err(|error| Error::failed(format!("cannot start {program}: {error}")))?;
    let (stdin, mut stdout, mut stderr) = (child.stdin.take(), child.stdout.take(), child.stderr.take());
    let (mut out, mut err) = (Capture::new(keep), Capture::new(keep));
    let code = {
        let feed = async {
            if let Some(mut stdin) = stdin {
                // A program need not read all of its input.
                let _ = stdin.write_all(input.as_bytes()).await;
            }
            Ok(())
        };
        let mut exchange = std::pin::pin!(futures::future::maybe_done(async {
            tokio::try_join!(feed, drain(&mut stdout, &mut out), drain(&mut stderr, &mut err))
        }));
        let endless = async {
            exchange.as_mut().await;
            if exchange.as_mut().output_mut().is_some_and(|read| read.is_ok()) {
                std::future::pending::<()>().await;
            }
        };
        let code = tokio::select! {
            status = child.wait() => Ok(exit_code(status?)),
            () = endless => Err(format!("stopped after {} MB of output", MOST_OUTPUT >> 20)),
            () = tokio::time::sleep(timeout) => Err(format!("timed out after {} s", timeout.as_secs_f64())),
        };
        if code.is_err() {
            child.stop().await;
        }
        let _ = tokio::time::timeout(LAST_WORDS, exchange).await;
        code
    };
    child.release();
    // A background job would die at its next write if nobody read on.
    for mut open in [stdout, stderr].into_iter().flatten() {
        tokio::spawn(async move {
            tokio::io::copy(&mut (&mut open).take(MOST_OUTPUT as u64), &mut tokio::io::sink()).await
        });
    }
    Ok(Finished { stdout: out.take(), stderr: err.take(), code })
}

/// Reads a pipe to its end and closes it. Fails if there seems to be no end.
async fn drain(pipe: &mut Option<Receiver>, capture: &mut Capture) -> Result<(), ()> {
    let mut chunk = Vec::with_capacity(64 << 10);
    while let Some(open) = pipe {
        chunk.clear();
        match open.read_buf(&mut chunk).await {
            Ok(1..) if capture.total > MOST_OUTPUT => return Err(()),
            Ok(1..) => capture.push(&chunk),
            _ => *pipe = None,
        }
    }
    Ok(())
}

/// The exit code as a shell would give it.
pub fn exit_code(status: ExitStatus) -> i32 {
    status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0))
}
