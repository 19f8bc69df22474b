//! `start_process`, `check_process` and `stop_process`, for servers and watchers that outlive a call.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::AsyncReadExt;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::{Environment, FunctionTool, builtin};
use crate::process::{Capture, Child, exit_code};
use crate::types::{Error, Gate, Output, Result, ToolContext};

const MOST_RUNNING: usize = 32;
/// Ended processes are remembered up to this many in all, oldest forgotten first.
const MOST_KEPT: usize = 64;

#[derive(Deserialize, JsonSchema)]
struct StartArgs {
    command: String,
}

#[derive(Deserialize, JsonSchema)]
struct CheckArgs {
    process_id: String,
    /// How long to wait for it to end.
    wait_seconds: Option<f64>,
}

#[derive(Deserialize, JsonSchema)]
struct StopArgs {
    process_id: String,
}

struct Process {
    command: String,
    /// What it has printed since it was last checked.
    unread: Mutex<Capture>,
    code: watch::Sender<Option<i32>>,
    stop: CancellationToken,
}

/// The background processes of one engine, by number.
#[derive(Default)]
pub struct Processes(Mutex<BTreeMap<u64, Arc<Process>>>);

impl Processes {
    pub fn tools(self: &Arc<Self>, environment: &Arc<Environment>) -> [FunctionTool; 3] {
        let (starter, checker, stopper, environment) = (self.clone(), self.clone(), self.clone(), environment.clone());
        let longest_wait = environment.config.settings.limits.max_shell_seconds.get() as f64;
        let start =
            move |args: StartArgs, context| std::future::ready(starter.start(&environment, args.command, &context));
        let check = move |args: CheckArgs, _| {
            let wait = Duration::from_secs_f64(args.wait_seconds.unwrap_or(0.0).clamp(0.0, longest_wait));
            report(checker.get(&args.process_id), wait)
        };
        let stop = move |args: StopArgs, _| {
            report(stopper.get(&args.process_id).inspect(|process| process.stop.cancel()), Duration::from_secs(10))
        };
        [
            builtin("start_process", "Start a server or watcher in the background, and get its id.", start),
            builtin("check_process", "Get a background process's state and new output.", check).free(),
            builtin("stop_process", "Stop a background process.", stop).gate(Gate::None),
        ]
    }

    /// A row for each process: `id`, `command`, `running` and `code`.
    pub fn list(&self) -> Vec<Value> {
        let row = |(number, process): (&u64, &Arc<Process>)| {
            let code = *process.code.borrow();
            json!({ "id": format!("p{number}"), "command": process.command, "running": code.is_none(), "code": code })
        };
        self.0.lock().iter().map(row).collect()
    }

    fn start(&self, environment: &Environment, command: String, context: &ToolContext) -> Result<Output> {
        let mut processes = self.0.lock();
        let (ended, running): (Vec<u64>, Vec<u64>) =
            processes.keys().partition(|it| processes[*it].code.borrow().is_some());
        if running.len() >= MOST_RUNNING {
            return Err(Error::failed(format!("{MOST_RUNNING} processes are running; stop one first")));
        }
        let child = environment.children.spawn(environment.launch(
            &["bash", "-c", &command],
            context.cwd(),
            context.confined,
        ))?;
        let unread = Mutex::new(Capture::new(environment.config.settings.limits.result_bytes.get()));
        let stop = context.caller.ends_processes().child_token();
        let process = Arc::new(Process { command, unread, code: watch::Sender::new(None), stop });
        tokio::spawn(supervise(child, process.clone()));
        let number = processes.last_key_value().map_or(1, |(last, _)| last + 1);
        processes.insert(number, process);
        if processes.len() > MOST_KEPT {
            processes.remove(&ended[0]);
        }
        Ok(Output::with_value(
            format!("Started with process_id p{number}"),
            json!({ "process_id": format!("p{number}") }),
        ))
    }

    fn get(&self, id: &str) -> Result<Arc<Process>> {
        let found = id.trim_start_matches('p').parse().ok().and_then(|number| self.0.lock().get(&number).cloned());
        found.ok_or_else(|| Error::failed(format!("no process has the `process_id` {id}; start_process gives one")))
    }
}

async fn supervise(mut child: Child, process: Arc<Process>) {
    let mut pipe = child.stdout.take();
    let mut reading = std::pin::pin!(futures::future::maybe_done(async {
        let mut chunk = Vec::with_capacity(16 << 10);
        while let Some(open) = &mut pipe
            && let Ok(1..) = open.read_buf(&mut chunk).await
        {
            process.unread.lock().push(&chunk);
            chunk.clear();
        }
    }));
    // It counts as running while it, or a job that it started, can still print.
    let ended = async { tokio::join!(child.wait(), reading.as_mut()) };
    process.stop.run_until_cancelled(ended).await;
    child.stop().await;
    let _ = tokio::time::timeout(Duration::from_millis(100), reading).await;
    process.code.send_replace(Some(child.wait().await.map_or(-1, exit_code)));
}

async fn report(process: Result<Arc<Process>>, wait: Duration) -> Result<Output> {
    let process = process?;
    let _ = tokio::time::timeout(wait, process.code.subscribe().wait_for(Option::is_some)).await;
    let (code, mut output) = (*process.code.borrow(), process.unread.lock().take());
    output.value = Some(json!({ "output": output.text, "running": code.is_none(), "code": code }));
    let state = match code {
        None => "running".into(),
        Some(_) if process.stop.is_cancelled() => "stopped".into(),
        Some(code) => format!("exited with code {code}"),
    };
    output.text = format!("[{state}]\n{}", if output.text.is_empty() { "[no new output]" } else { &output.text });
    Ok(output)
}
