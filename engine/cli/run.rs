//! `rhagent run`: one prompt, headless. The answer goes to stdout, and progress to stderr.

use std::io::{IsTerminal, Read};
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use std::time::Duration;

use super::args::RunFlags;
use super::{Exit, Session, progress};
use crate::console::{self, STDOUT_IS_TERMINAL};
use crate::types::text::MESSAGE_LIMIT;
use crate::types::{Error, Event, EventKind, Result, Status, ToolSet};
use crate::{Engine, RunOptions};

/// How long a pipe may stay silent before it is taken to have been left open by accident.
const PIPE_TIMEOUT: Duration = Duration::from_millis(700);

#[derive(clap::Args, Default, PartialEq)]
#[group(id = "one_run")]
pub struct Args {
    /// What to do. Piped input is added to it; `-` waits for that input however long it takes
    pub prompt: Vec<String>,
    #[command(flatten)]
    pub flags: RunFlags,
    /// Go on with this project's latest conversation
    #[arg(long = "continue", short = 'c', conflicts_with = "resume")]
    pub latest: bool,
    /// Go on with the conversation that has this id; with no id, the REPL offers a list
    #[arg(long, value_name = "ID", num_args = 0..=1, default_missing_value = "")]
    pub resume: Option<String>,
}

pub async fn run(args: Args, session: &Session) -> Result<Exit> {
    let engine = session.started().await?;
    let options = RunOptions { parent: Some(session.interrupt.clone()), ..args.flags.options(&session.flags)? };
    check_tool_names(engine, &options).await?;
    let prompt =
        session.interrupt.run_until_cancelled(whole_prompt(&args.prompt)).await.ok_or_else(Error::interrupted)??;
    let conversation = match args.latest || args.resume.is_some() {
        true => engine.resume(args.resume.as_deref())?,
        false => engine.saved_conversation(),
    };
    // A pipe gets only the final answer, so that a retry leaves no half of one there.
    let streams = *STDOUT_IS_TERMINAL && options.schema.is_none();
    let (json, verbose, mut in_line) = (session.flags.json, session.flags.verbose, false);
    let show = |event: Event| match &event.kind {
        _ if json => console::out_json(&event),
        EventKind::Text { text } if streams && event.parent.is_none() => {
            console::write_out(text);
            in_line = !text.ends_with('\n');
        }
        _ => {
            if std::mem::take(&mut in_line) {
                console::out("");
            }
            progress::show(&event, verbose);
        }
    };
    let has_schema = options.schema.is_some();
    let result = conversation.send(prompt, options)?.watch(show).await;
    match result.status {
        _ if json || streams => {}
        Status::Failed | Status::Interrupted => {}
        Status::Limit if has_schema && result.data.is_null() => {}
        _ if has_schema => console::out(&result.data),
        _ if result.text.is_empty() => {}
        _ => console::out(result.text.trim_end_matches('\n')),
    }
    if let Some(error) = &result.error {
        console::note(format_args!("{}: {error}", if result.status == Status::Failed { "error" } else { "stopped" }));
    }
    Ok(result.status.into())
}

/// A slip in `--tools` is refused, since the run would be paid for and have less than was meant.
pub async fn check_tool_names(engine: &Engine, options: &RunOptions) -> Result<()> {
    let Some(ToolSet::Named(patterns)) = &options.tools else { return Ok(()) };
    let runtime = engine.runtime();
    let tools = &runtime.toolbox.local().await.items;
    match patterns.iter().find(|pattern| !crate::api::is_known_tool(&runtime, tools, pattern)) {
        Some(unknown) => Err(Error::unknown("tool", unknown, tools.iter().map(|entry| entry.name()))),
        None => Ok(()),
    }
}

async fn whole_prompt(words: &[String]) -> Result<String> {
    let typed = words.iter().filter(|word| *word != "-").cloned().collect::<Vec<_>>().join(" ");
    let is_asked_for = words.iter().any(|word| word == "-");
    let stdin = std::io::stdin();
    let kind =
        stdin.as_fd().try_clone_to_owned().and_then(|fd| std::fs::File::from(fd).metadata()).map(|it| it.file_type());
    let is_piped = !stdin.is_terminal() && kind.is_ok_and(|kind| !kind.is_char_device());
    let piped =
        if is_asked_for || is_piped { read_stdin(!is_asked_for && !typed.is_empty()).await? } else { String::new() };
    let parts: Vec<&str> =
        [typed.as_str(), piped.trim_end()].into_iter().filter(|part| !part.trim().is_empty()).collect();
    if parts.is_empty() {
        return Err(Error::config("there is no prompt").help("give one as an argument, or pipe it in"));
    }
    Ok(parts.join("\n\n"))
}

/// All of standard input as text. When `may_give_up`, a pipe that stays silent counts as empty.
pub async fn read_stdin(may_give_up: bool) -> Result<String> {
    let ((spoke, has_spoken), (done, read)) = (tokio::sync::oneshot::channel(), tokio::sync::oneshot::channel());
    std::thread::spawn(move || {
        let (mut stdin, mut bytes) = (std::io::stdin().lock(), Vec::new());
        let _ = spoke.send(std::io::BufRead::fill_buf(&mut stdin).is_ok());
        let _ = done.send(stdin.take(MESSAGE_LIMIT as u64 + 1).read_to_end(&mut bytes).map(|_| bytes));
    });
    if may_give_up && tokio::time::timeout(PIPE_TIMEOUT, has_spoken).await.is_err() {
        console::note("note: stdin is open but silent, so it is left out; add `-` after the prompt to wait for it");
        return Ok(String::new());
    }
    let bytes = read.await.map_err(Error::failed)??;
    if bytes.len() > MESSAGE_LIMIT {
        return Err(
            Error::config("stdin is larger than the limit of 16 MB").help("save it to a file, and name that file")
        );
    }
    Ok(crate::types::text::decode(&bytes).into_owned())
}
