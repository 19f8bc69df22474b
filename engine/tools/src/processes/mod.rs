//! The tools for servers and watchers that outlive a call: start one, check it, write to it and stop it.

use rhagent_core::{Confinable, Effects, FunctionTool, builtin};

mod process;

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use process::{Awaited, Process};
use rhagent_core::text::shorten;
use rhagent_core::{Error, Gate, Output, Result, ToolContext, TypeInfo};
use rhagent_sandbox::process::{Child, Launch};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::excerpt::Focus;
use super::paths::{note_directory, working_directory};
use super::{Confined, Environment, refusal, terminal};

const MAX_RUNNING: usize = 32;
/// Ended processes are remembered up to this many in all, oldest forgotten first.
const MAX_KEPT: usize = 64;
/// A watcher that runs tests opens new ports without end.
const MAX_ANNOUNCED: usize = 4;
const USUAL_WAIT_FOR_PATTERN: f64 = 30.0;
/// The share of a full result that a report may fill.
const USUAL_SHARE: usize = 16;
/// The share for an excerpt of longer output, when the call has got what it came for.
const SMALL_SHARE: usize = 50;

#[derive(Deserialize, JsonSchema)]
struct StartArgs {
    command: String,
    /// A regex to await in its output, for up to 30 s.
    until: Option<String>,
    /// The longest wait.
    wait_seconds: Option<f64>,
    /// Keep its stdin open for send_input. It is, when a model starts it.
    stdin: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
struct CheckArgs {
    process_id: String,
    wait_seconds: Option<f64>,
    until: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
struct InputArgs {
    process_id: String,
    text: String,
    close: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
struct StopArgs {
    process_id: String,
}

/// The background processes of one engine, by number.
#[derive(Default)]
pub struct Processes {
    all: Mutex<BTreeMap<u64, Owned>>,
    /// Turns the commands that models are waiting for into background processes.
    pub to_background: tokio::sync::Notify,
}

struct Owned {
    owner: Option<u64>,
    process: Arc<Process>,
}

/// What each of these tools works with.
#[derive(Clone)]
struct Call {
    processes: Arc<Processes>,
    environment: Arc<Environment>,
    context: ToolContext,
}

impl Processes {
    pub fn tools(self: &Arc<Self>, environment: &Arc<Environment>) -> [FunctionTool; 4] {
        let (processes, environment) = (self.clone(), environment.clone());
        let call = move |context| Call { processes: processes.clone(), environment: environment.clone(), context };
        let [start, check, input, stop] = std::array::from_fn(|_| call.clone());
        let (output, running, code, matched) = (
            ("output", "str", "What it has printed since the last report."),
            ("running", "bool", "Whether it still runs."),
            ("code", "int?", "Its exit code, once it has ended."),
            ("matched", "bool?", "With `until`, whether the pattern appeared."),
        );
        let report = TypeInfo::record("Report", &[output, running, code, matched]);
        let started = TypeInfo::record("Started", &[("process_id", "str", "Its id, such as p1.")])
            .meaning("After a wait, it also has the fields that check_process gives.");
        let description = "Start a server or watcher in the background. It runs on between calls.";
        [
            builtin("start_process", description, move |args, it| start(it).start(args))
                .unlist("wait_seconds")
                .unlist("stdin")
                .with_effects(|args| Effects { command: Effects::argument(args, "command"), ..sandboxable() })
                .returns(started),
            builtin(
                "check_process",
                "Get a process's new output, once it ends or prints the regex `until`.",
                move |args, it| check(it).check(args),
            )
            .free()
            .with_effects(|_| Effects { waits: true, ..Effects::default() })
            .returns(report.clone()),
            builtin("send_input", "Write to a process's stdin.", move |args, it| input(it).send(args))
                .with_effects(|args| Effects {
                    input: Some(Effects::argument(args, "text").unwrap_or_default()),
                    ..sandboxable()
                })
                .returns(report.clone()),
            builtin("stop_process", "Stop a process.", move |args, it| stop(it).stop(args))
                .gate(Gate::None)
                .returns(report),
        ]
    }

    /// A row for each process: `id`, `command`, `running` and `code`.
    pub fn list(&self) -> Vec<Value> {
        let row = |(number, Owned { process, .. }): (&u64, &Owned)| {
            let code = process.code();
            json!({ "id": format!("p{number}"), "command": process.command, "running": code.is_none(), "code": code })
        };
        self.all.lock().iter().map(row).collect()
    }

    /// Takes charge of a command that `run_shell` has started, and gives its id.
    pub(crate) fn adopt(
        &self,
        child: Child,
        command: String,
        confined: Confined,
        context: &ToolContext,
    ) -> Result<String> {
        let (confined, stop) =
            (context.confinement.is_some().then_some(confined), context.caller.ends_processes().child_token());
        Ok(self.add(context.caller.owner(), || Ok(Process::supervise(child, command, confined, stop)))?.0)
    }

    /// Starts a process if there is room for one, and gives it an id.
    fn add(&self, owner: Option<u64>, start: impl FnOnce() -> Result<Arc<Process>>) -> Result<(String, Arc<Process>)> {
        let mut processes = self.all.lock();
        let (ended, running): (Vec<u64>, Vec<u64>) =
            processes.keys().partition(|it| processes[*it].process.code().is_some());
        if running.iter().filter(|it| processes[*it].owner == owner).count() >= MAX_RUNNING {
            return Err(Error::failed(format!("{MAX_RUNNING} processes are running; stop one first")));
        }
        let (process, number) = (start()?, processes.last_key_value().map_or(1, |(last, _)| last + 1));
        processes.insert(number, Owned { owner, process: process.clone() });
        if processes.len() > MAX_KEPT && ended.len() > MAX_KEPT - MAX_RUNNING {
            processes.remove(&ended[0]);
        }
        Ok((format!("p{number}"), process))
    }

    fn get(&self, id: &str, context: &ToolContext) -> Result<Arc<Process>> {
        let (processes, asker) = (self.all.lock(), context.caller.owner());
        let found = id.trim_start_matches('p').parse().ok().and_then(|number| processes.get(&number));
        let found = found.filter(|it| it.owner.zip(asker).is_none_or(|(owner, asker)| owner == asker));
        let found = found.map(|it| it.process.clone());
        found.ok_or_else(|| Error::failed(format!("no process has the `process_id` {id}; start_process gives one")))
    }
}

fn sandboxable() -> Effects {
    Effects { confinable: Confinable::Sandbox, ..Effects::default() }
}

impl Call {
    async fn start(self, args: StartArgs) -> Result<Output> {
        let Self { environment, context, .. } = &self;
        let cwd = working_directory(context.caller.place());
        let (launch, confined) = environment.launch_command(&args.command, cwd, context).await?;
        let (mut ports, confined) = (confined.monitor.ports(), context.confinement.is_some().then_some(confined));
        let (id, process) = self.processes.add(context.caller.owner(), || {
            let mut launch = Launch { stdin: args.stdin.unwrap_or(context.by_model), ..launch };
            // Python would hold back what it prints to a pipe, and `until` would wait in vain.
            launch.env.push(("PYTHONUNBUFFERED".into(), "1".into()));
            let stop = context.caller.ends_processes().child_token();
            Ok(Process::supervise(environment.children.spawn(launch)?, args.command, confined, stop))
        })?;
        let (caller, name) = (Arc::downgrade(&context.caller), id.clone());
        tokio::spawn(async move {
            let mut told = HashSet::new();
            while let Some((port, caller)) = ports.recv().await.zip(caller.upgrade()) {
                if told.len() < MAX_ANNOUNCED && told.insert(port) {
                    caller.notice("info", &format!("{name} serves http://localhost:{port}, until it ends"));
                }
            }
        });
        let mut output = Output::with_value("", json!({}));
        if args.until.is_some() || args.wait_seconds.is_some() {
            output = self.wait_and_report(&process, args.wait_seconds, args.until).await;
            output.text.insert(0, '\n');
        }
        output.text.insert_str(0, &format!("Started with process_id {id}"));
        output.value.iter_mut().for_each(|value| value["process_id"] = id.as_str().into());
        note_directory(&mut output, context.caller.place(), cwd);
        Ok(output)
    }

    async fn check(self, args: CheckArgs) -> Result<Output> {
        let process = self.processes.get(&args.process_id, &self.context)?;
        Ok(self.wait_and_report(&process, args.wait_seconds, args.until).await)
    }

    async fn send(self, args: InputArgs) -> Result<Output> {
        let process = self.processes.get(&args.process_id, &self.context)?;
        if self.context.confinement.is_some() && process.confined.is_none() {
            return Err(Error::failed("that process runs outside the sandbox; stop it, and start it again"));
        }
        process.send(&args.text, args.close == Some(true)).await?;
        let mut output = self.report(&process, "", USUAL_SHARE);
        if !args.text.ends_with('\n') && args.close != Some(true) && process.code().is_none() {
            output.note("no newline was sent; most programs wait for one");
        }
        Ok(output)
    }

    async fn stop(self, args: StopArgs) -> Result<Output> {
        let process = self.processes.get(&args.process_id, &self.context)?;
        process.stop().await;
        Ok(self.report(&process, "", SMALL_SHARE))
    }

    async fn wait_and_report(&self, process: &Process, seconds: Option<f64>, until: Option<String>) -> Output {
        let until = until.filter(|pattern| !pattern.is_empty());
        let longest = self.environment.config.settings.limits.max_shell_seconds.get() as f64;
        let usual = if until.is_some() { USUAL_WAIT_FOR_PATTERN } else { 0.0 };
        let seconds = seconds.unwrap_or(usual).clamp(0.0, longest);
        let wait = process.wait(Duration::from_secs_f64(seconds), until.as_deref());
        let awaited = match &process.confined {
            Some(confined) => confined.asking(&self.context, wait).await,
            None => wait.await,
        };
        let outcome = match &awaited {
            Awaited::Line(line) => format!("; matched: {}", shorten(&self.environment.config.keys.mask(line), 200)),
            Awaited::End if until.is_some() => "; no match".into(),
            Awaited::Time if until.is_some() => format!("; no match in new output within {seconds} s"),
            _ => String::new(),
        };
        let is_matched = matches!(awaited, Awaited::Line(_));
        let mut output = self.report(process, &outcome, if is_matched { SMALL_SHARE } else { USUAL_SHARE });
        if let (Some(value), Some(_)) = (&mut output.value, until) {
            value["matched"] = is_matched.into();
        }
        output
    }

    /// The process's state, and what it has printed since the last report.
    fn report(&self, process: &Process, outcome: &str, share: usize) -> Output {
        let (environment, code) = (&self.environment, process.code());
        let printed = process.take_output(&environment.config.keys);
        let state = match code {
            None => "running".into(),
            Some(_) if process.was_stopped() => "stopped".into(),
            Some(code) => format!("exited with code {code}"),
        };
        let size = |share| environment.result_size().divided_by(if self.context.by_model { share } else { 1 });
        let shown = environment.abridge(&terminal::plain(&printed), size(USUAL_SHARE), size(share), Focus::Failures);
        let mut output = Output::with_value(
            format!("[{state}{outcome}]\n{}", if shown.is_empty() { "[no new output]" } else { &shown }),
            json!({ "output": environment.as_value(&printed), "running": code.is_none(), "code": code }),
        );
        if let Some(confined) = &process.confined {
            let code = code.filter(|_| !process.was_stopped()).unwrap_or(0);
            confined.explain(&mut output, &refusal::Ended { command: "", printed: &printed, code }, &self.context);
        }
        // Running it again is for the model to decide.
        Output { was_refused: false, ..output }
    }
}
