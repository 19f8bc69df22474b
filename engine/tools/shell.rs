//! `run_shell`: one bash command, confined if the gate says so.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::excerpt::{Focus, Size, mentions_failure};
use super::paths::{note_directory, working_directory};
use super::results::MOST_SAVED;
use super::{Environment, FunctionTool, builtin, terminal};
use crate::process::{Finished, Program};
use crate::sandbox;
use crate::types::text::cap;
use crate::types::{Error, Output, Result, ToolContext, TypeInfo};

/// The most output that a script gets as a value. A model's own script may hold no more than 4 MB of text.
const LARGEST_VALUE: usize = 3 << 20;

#[derive(Deserialize, JsonSchema)]
struct Args {
    command: String,
    timeout_seconds: Option<f64>,
}

pub fn tool(environment: Arc<Environment>, read_only: bool) -> FunctionTool {
    let description = match read_only {
        true => "Run a bash command in a read-only shell: no changes to files, no network. $TMPDIR is writable.",
        false => "Run a bash command, with no input. Each call starts in the working directory.",
    };
    let fields = [("output", "str", "Both streams, as they were printed."), ("code", "int", "The exit code.")];
    builtin("run_shell", description, move |args, context| run(environment.clone(), args, context))
        .returns(TypeInfo::record("Finished", &fields))
}

/// A command's output as a script gets it.
pub fn as_value(environment: &Environment, printed: &str) -> String {
    cap(&environment.config.keys.mask(printed), usize::MAX, LARGEST_VALUE, 0).into()
}

async fn run(environment: Arc<Environment>, args: Args, context: ToolContext) -> Result<Output> {
    let limits = &environment.config.settings.limits;
    let seconds = args.timeout_seconds.filter(|seconds| *seconds > 0.0).unwrap_or(limits.shell_seconds.get() as f64);
    let timeout =
        Duration::try_from_secs_f64(seconds.min(limits.max_shell_seconds.get() as f64)).map_err(Error::failed)?;
    let cwd = working_directory(context.caller.place());
    let launch = environment.launch(&["bash", "-c", &args.command], cwd, context.confined);
    let program = Program { on_output: &*context.on_output, ..Program::new(launch, timeout, MOST_SAVED / 2) };
    let Finished { stdout, code, .. } = program.run(&environment.children).await?;

    let (printed, whole) = (terminal::plain(&stdout.text), environment.result_size());
    // The notes below must fit too, or the result would be cut again.
    let limit = Size { lines: whole.lines - (whole.lines / 4).min(4), bytes: whole.bytes - (whole.bytes / 4).min(300) };
    let shown = if context.by_model { limit.divided_by(10) } else { limit };
    let text = environment.abridge(&printed, limit, shown, Focus::Failures);
    let code = code.map_err(|why| {
        Error::failed(format!("{why}. Raise timeout_seconds, or for a server or a watcher use start_process.\n{text}"))
    })?;
    let mut output = Output::with_value(text, json!({ "output": as_value(&environment, &stdout.text), "code": code }));
    if output.text.is_empty() {
        output.note("no output");
    }
    if output.text.contains(char::REPLACEMENT_CHARACTER) {
        output.note("bytes that are not UTF-8 were replaced");
    }
    if code != 0 {
        output.note(&format!("exit code {code}"));
    }
    if context.confined {
        explain_confinement(&mut output, &printed, &args.command, code, &environment.config.keys.files);
    }
    note_directory(&mut output, context.caller.place(), cwd);
    Ok(output)
}

/// Tells the model when a failure is, or may be, the sandbox's doing.
fn explain_confinement(output: &mut Output, printed: &str, command: &str, code: i32, key_files: &[PathBuf]) {
    let refusals =
        printed.lines().filter(|line| (code != 0 || is_complaint(line, command)) && sandbox::shows_refusal(line));
    // A key file is hidden on purpose, so that is no reason to offer an unconfined run.
    let (of_keys, others): (Vec<_>, Vec<_>) = refusals.partition(|line| names_any(line, key_files));
    output.was_refused = !others.is_empty();
    if output.was_refused {
        output.note("This shell is read-only and has no network. Trying again will not help.");
    }
    if !of_keys.is_empty() {
        output.note("Files that may hold keys are hidden from agents.");
    }
    // In `pytest | tail` or `make; echo done`, the exit code is that of the last part.
    let hides_failure = || command.trim_end().contains(['|', ';', '\n']) && mentions_failure(printed);
    if of_keys.is_empty() && others.is_empty() && (![0, 127].contains(&code) || (code == 0 && hides_failure())) {
        output.note("Reminder: this command ran read-only.");
    }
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
