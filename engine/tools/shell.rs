//! `run_shell`: one bash command, confined if the gate says so.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::{Environment, FunctionTool, builtin};
use crate::process::{Finished, Program};
use crate::sandbox;
use crate::types::{Error, Output, Result, ToolContext};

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
    builtin("run_shell", description, move |args, context| run(environment.clone(), args, context))
}

async fn run(environment: Arc<Environment>, args: Args, context: ToolContext) -> Result<Output> {
    let limits = &environment.config.settings.limits;
    let seconds = args.timeout_seconds.filter(|seconds| *seconds > 0.0).unwrap_or(limits.shell_seconds.get() as f64);
    let timeout =
        Duration::try_from_secs_f64(seconds.min(limits.max_shell_seconds.get() as f64)).map_err(Error::failed)?;
    let launch = environment.launch(&["bash", "-c", &args.command], context.cwd(), context.confined);
    let program =
        Program { on_output: &*context.on_output, ..Program::new(launch, timeout, limits.result_bytes.get()) };
    let Finished { stdout: mut output, code, .. } = program.run(&environment.children).await?;
    let code = code.map_err(|why| {
        let so_far = environment.config.keys.mask(&output.text);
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
        context.confined && (code != 0 || is_complaint(line, &args.command)) && sandbox::shows_refusal(line)
    });
    // A key file is hidden on purpose, so that is no reason to offer an unconfined run.
    let (of_keys, others): (Vec<_>, Vec<_>) =
        refusals.partition(|line| names_any(line, &environment.config.keys.files));
    let met_keys = !of_keys.is_empty();
    output.was_refused = !others.is_empty();
    let notes = [
        (output.text.is_empty(), "[no output]"),
        (code != 0, &format!("[exit code {code}]")),
        (output.was_refused, "[This shell is read-only and has no network. Trying again will not help.]"),
        (met_keys, "[Files that may hold keys are hidden from agents.]"),
        (context.confined && code != 0 && !output.was_refused && !met_keys, "[Reminder: this command ran read-only.]"),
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
