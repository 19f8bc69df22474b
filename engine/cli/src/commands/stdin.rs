//! Reads standard input, for a prompt or for a script.

use std::io::Read;
use std::time::Duration;

use rhagent_core::text::MESSAGE_LIMIT;
use rhagent_core::{Error, Result};

use crate::console;

/// How long a pipe may stay silent before it is taken to have been left open by accident.
const PIPE_TIMEOUT: Duration = Duration::from_millis(700);

/// All of standard input as text. When `may_give_up`, a silent pipe counts as empty, unless a program prints to it.
pub async fn read_stdin(may_give_up: bool) -> Result<String> {
    let ((spoke, mut has_spoken), (done, mut read)) =
        (tokio::sync::oneshot::channel(), tokio::sync::oneshot::channel());
    std::thread::spawn(move || {
        let (mut stdin, mut bytes) = (std::io::stdin().lock(), Vec::new());
        let _ = spoke.send(std::io::BufRead::fill_buf(&mut stdin).is_ok());
        let _ = done.send(stdin.take(MESSAGE_LIMIT as u64 + 1).read_to_end(&mut bytes).map(|_| bytes));
    });
    let mut early = None;
    if may_give_up {
        early = tokio::time::timeout(PIPE_TIMEOUT, &mut read).await.ok();
    }
    if may_give_up && early.is_none() {
        if has_spoken.try_recv().is_err() && !is_fed_by_a_program() {
            console::note("note: stdin is open but silent, so it is left out; add `-` after the prompt to wait for it");
            return Ok(String::new());
        }
        console::note("note: waiting for the piped input to end");
    }
    let bytes = if let Some(ended) = early { ended } else { read.await }.map_err(Error::failed)??;
    if bytes.len() > MESSAGE_LIMIT {
        return Err(
            Error::config("stdin is larger than the limit of 16 MB").help("save it to a file, and name that file")
        );
    }
    Ok(rhagent_core::text::decode(&bytes).into_owned())
}

/// Whether stdin is some process's stdout, as in a pipeline. A caller that only holds it open has it under another number.
fn is_fed_by_a_program() -> bool {
    let Ok(ours) = std::fs::read_link("/proc/self/fd/0") else { return false };
    let processes = rhagent_core::disk::entries("/proc".as_ref());
    ours.to_string_lossy().starts_with("pipe:")
        && processes.iter().any(|process| std::fs::read_link(process.join("fd/1")).is_ok_and(|theirs| theirs == ours))
}
