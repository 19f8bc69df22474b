//! `run_shell`: one bash command, confined if the gate says so.

use std::sync::Arc;
use std::time::Duration;

use rhagent_core::{
    Confinable, Confinement, Effects, Error, FunctionTool, Output, Result, ToolContext, TypeInfo, builtin,
};
use rhagent_sandbox::process::{Finished, Program};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::excerpt::{Focus, Size};
use crate::paths::{note_directory, working_directory};
use crate::results::MAX_SAVED;
use crate::{Environment, Processes, refusal, terminal};

#[derive(Deserialize, JsonSchema)]
struct Args {
    command: String,
    timeout_seconds: Option<f64>,
}

/// With no `processes` for a slow command to go on among, it is a read-only agent's shell.
pub fn tool(environment: Arc<Environment>, processes: Option<Arc<Processes>>) -> FunctionTool {
    let description = match processes.is_none() {
        true => "Run a bash command in a read-only shell: no changes to files, no network. $TMPDIR is writable.",
        false => "Run a bash command, with no input. Each call starts in the working directory.",
    };
    let fields = [("output", "str", "Both streams, as they were printed."), ("code", "int", "The exit code.")];
    builtin("run_shell", description, move |args, context| run(environment.clone(), processes.clone(), args, context))
        .returns(TypeInfo::record("Finished", &fields))
        .with_effects(|args| Effects {
            command: Effects::argument(args, "command"),
            confinable: Confinable::ReadOnly,
            ..Effects::default()
        })
}

async fn run(
    environment: Arc<Environment>,
    processes: Option<Arc<Processes>>,
    args: Args,
    context: ToolContext,
) -> Result<Output> {
    let limits = &environment.config.settings.limits;
    let seconds = args.timeout_seconds.filter(|seconds| *seconds > 0.0).unwrap_or(limits.shell_seconds.get() as f64);
    let timeout =
        Duration::try_from_secs_f64(seconds.min(limits.max_shell_seconds.get() as f64)).map_err(Error::failed)?;
    let cwd = working_directory(context.caller.place());
    let (launch, confined) = environment.launch_command(&args.command, cwd, &context).await?;
    let (on_output, waited) = (&*context.on_output, Some(confined.monitor.waited()));
    let leave = processes.as_ref().filter(|_| context.by_model).map(|it| &it.to_background);
    let program = Program { on_output, waited, leave, ..Program::new(launch, timeout, MAX_SAVED / 2) };
    let Finished { stdout, code, running, .. } = confined.asking(&context, program.run(&environment.children)).await?;

    let (printed, whole) = (terminal::plain(&stdout.text), environment.result_size());
    // The notes below must fit too, or the result would be cut again.
    let limit = Size { lines: whole.lines - (whole.lines / 4).min(4), bytes: whole.bytes - (whole.bytes / 4).min(500) };
    let shown = if context.by_model { limit.divided_by(10) } else { limit };
    let text = environment.abridge(&printed, limit, shown, Focus::Failures);
    if let Some((child, processes)) = running.zip(processes) {
        let (id, mut output) = (processes.adopt(child, args.command, confined, &context)?, Output::from(text));
        output.note(&format!("the user sent this to the background, where it runs on with the process_id {id}"));
        return Ok(output);
    }
    let code = code.map_err(|why| {
        let mut output = Output::from(text.clone());
        confined.explain(&mut output, &refusal::Ended { command: &args.command, printed: &printed, code: 0 }, &context);
        let advice = "Raise timeout_seconds, or for a server or a watcher use start_process";
        Error::failed(format!("{why}. {advice}.\n{}", output.text))
    })?;
    let mut output = Output::with_value(text, json!({ "output": environment.as_value(&stdout.text), "code": code }));
    if output.text.is_empty() {
        output.note("no output");
    }
    if output.text.contains(char::REPLACEMENT_CHARACTER) {
        output.note("bytes that are not UTF-8 were replaced");
    }
    if code != 0 {
        output.note(&format!("exit code {code}"));
    }
    if confined.is_in_sandbox && leaves_jobs(&args.command) {
        output
            .note("in the sandbox, background jobs end with their command; use start_process for one that must run on");
    }
    let ended = refusal::Ended { command: &args.command, printed: &printed, code };
    if context.confinement == Some(Confinement::ReadOnly) {
        refusal::explain_read_only(&mut output, &ended, &environment.config, cwd);
    }
    confined.explain(&mut output, &ended, &context);
    note_directory(&mut output, context.caller.place(), cwd);
    Ok(output)
}

/// Whether a command seems to put something in the background that it neither waits for nor ends.
fn leaves_jobs(command: &str) -> bool {
    let words = || command.split(|it: char| it.is_whitespace() || it == ';' || it == ')');
    words().any(|word| word == "&" || word == "nohup") && !words().any(|word| word == "wait" || word == "kill")
}
