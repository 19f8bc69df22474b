//! `rhagent run`: one prompt, headless. The answer goes to stdout, and progress to stderr.

use std::io::IsTerminal;
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use std::path::PathBuf;
use std::sync::Arc;

use rhagent_core::script::Invocation;
use rhagent_core::{Error, Event, EventKind, Result, Status};
use rhagent_host::Engine;
use tokio_util::sync::CancellationToken;

use super::flags::RunFlags;
use super::stdin::read_stdin;
use super::{Exit, Session, progress};
use crate::console::{self, STDOUT_IS_TERMINAL};
use crate::session::read_image;

#[derive(clap::Args, Default, PartialEq)]
#[group(id = "one_run")]
pub struct Args {
    /// What to do. Piped input is added to it; `-` waits for that input however long it takes
    pub prompt: Vec<String>,
    #[command(flatten)]
    pub flags: RunFlags,
    /// Attach an image; it may be given several times
    #[arg(long = "image", short, value_name = "FILE")]
    pub images: Vec<PathBuf>,
    /// Go on with this project's latest conversation
    #[arg(long = "continue", short = 'c', conflicts_with = "resume")]
    pub latest: bool,
    /// Go on with the conversation that has this id; with no id, the REPL offers a list
    #[arg(long, short, value_name = "ID", num_args = 0..=1, default_missing_value = "")]
    pub resume: Option<String>,
    /// Open the REPL, with the prompt as its first message
    #[arg(long, short = 'I', conflicts_with = "print")]
    pub interactive: bool,
    /// Answer and leave, as with any prompt; piped input alone is then the prompt
    #[arg(long, short)]
    pub print: bool,
}

pub async fn run(args: Args, session: &Session) -> Result<Exit> {
    let engine = session.started().await?;
    let mut options = args.flags.options(session.flags.model(), engine).await?;
    for file in &args.images {
        options = options.image(read_image(file)?);
    }
    let prompt =
        session.interrupt.run_until_cancelled(whole_prompt(&args.prompt)).await.ok_or_else(Error::interrupted)??;
    let prompt = expand_skill(engine, prompt).await?;
    let conversation = match args.latest || args.resume.is_some() {
        true => engine.resume(args.resume.as_deref())?,
        false => engine.saved_conversation(),
    };
    // A pipe gets only the final answer, so that a retry leaves no half of one there.
    let has_schema = args.flags.schema.is_some();
    let streams = *STDOUT_IS_TERMINAL && !has_schema;
    let (json, verbose, mut in_line) = (session.flags.json, session.flags.verbose, false);
    let show = |event: Event| match &event.kind {
        _ if json => console::out_json(&event),
        EventKind::Step { .. } => {}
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
    let result = conversation.send(prompt, options)?.watch_until(session.interrupt.cancelled(), show).await;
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

/// What the prompt stands for: a skill's instructions if it starts with that skill's command, as in the REPL.
async fn expand_skill(engine: &Engine, prompt: String) -> Result<String> {
    if !prompt.starts_with('/') {
        return Ok(prompt);
    }
    let invocation = Arc::new(engine.invocation(CancellationToken::new()));
    let expand = move |it: &Arc<Invocation>| {
        let expanded = it.call_named(&it.engine(), "std/skills", "expand", vec![prompt.as_str().into()])?;
        Ok(expanded.into_string().unwrap_or(prompt))
    };
    invocation.on_thread(expand).await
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
