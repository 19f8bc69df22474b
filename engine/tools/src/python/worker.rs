//! One Python process, and the JSON Lines conversation with it.
//!
//! Whatever a tool does to the process, each request ends in a value or an error.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures::StreamExt;
use parking_lot::Mutex;
use rhagent_config::Store;
use rhagent_core::text::{MESSAGE_LIMIT, cap, plain};
use rhagent_core::{Answer, Error, Result, ToolContext};
use rhagent_sandbox::process::{Capture, Child, Launch, exit_code};
use rhagent_workspace::WorkingCopy;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::unix::pipe::{Receiver, Sender};
use tokio::sync::mpsc;
use tokio_util::codec::{FramedRead, LinesCodec};
use tokio_util::sync::CancellationToken;

use super::unpack_sdk;
use crate::Environment;

/// Who a request is made for, and so whose state and user its tool reaches.
pub struct Client {
    pub store: Store,
    pub context: Option<ToolContext>,
}

#[derive(Default)]
struct Routes {
    /// Where the messages of each open request go.
    open: HashMap<u64, mpsc::UnboundedSender<Value>>,
    /// By source path, for state that a tool's own thread uses outside any call.
    stores: HashMap<String, Store>,
}

pub struct Worker {
    outbox: mpsc::UnboundedSender<Value>,
    routes: Arc<Mutex<Routes>>,
    last_id: AtomicU64,
    ended: CancellationToken,
}

impl Worker {
    /// In a workspace, it sees only that, and ends with it.
    pub fn start(environment: &Environment, copy: Option<&WorkingCopy>) -> Result<Self> {
        let config = &environment.config;
        let (script, interpreter) = (unpack_sdk(&config.paths)?.join("worker.py"), config.python_interpreter());
        let mut launch = Launch::new(&[interpreter.as_ref(), script.as_os_str()], &config.paths.cwd);
        // Python would run a project's sitecustomize.py before the worker's first line.
        for (_, folders) in launch.env.iter_mut().filter(|(name, _)| name == "PYTHONPATH") {
            let outside = std::env::split_paths(folders).filter(|it| it.is_absolute() && !config.paths.contains(it));
            *folders = std::env::join_paths(outside).unwrap_or_default();
        }
        copy.inspect(|copy| copy.enter(&mut launch));
        let ended = copy.map(|copy| copy.ended.child_token()).unwrap_or_default();
        let mut child =
            environment.children.spawn(Launch { stdin: true, merge_output: false, ..launch }).map_err(|error| {
                Error::failed(format!("cannot start {interpreter}: {error}"))
                    .help("install Python 3.10 or newer, or name one as `interpreter` under [python]")
            })?;
        let (Some(stdin), Some(stdout), Some(stderr)) = (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            return Err(Error::failed("the Python worker has no pipes"));
        };
        let (outbox, outgoing) = mpsc::unbounded_channel();
        let worker = Self { outbox, routes: Arc::default(), last_id: 0.into(), ended };
        tokio::spawn(write_all(outgoing, stdin));
        tokio::spawn(supervise(
            child,
            stdout,
            stderr,
            worker.routes.clone(),
            worker.outbox.clone(),
            worker.ended.clone(),
        ));
        Ok(worker)
    }

    pub fn is_alive(&self) -> bool {
        !self.ended.is_cancelled()
    }

    /// Sends a request and serves what it asks of the engine. Time spent waiting for the user does not count.
    pub async fn request(&self, mut request: Value, client: Client, mut time_left: Duration) -> Result<Value> {
        let (id, longest) = (self.last_id.fetch_add(1, Relaxed) + 1, time_left);
        let (route, mut inbox) = mpsc::unbounded_channel();
        {
            let mut routes = self.routes.lock();
            if !self.is_alive() {
                return Err(Error::failed("the Python worker has just ended; try again"));
            }
            routes.open.insert(id, route);
            routes.stores.insert(plain(&request["source"]["path"]), client.store.clone());
        }
        let _open = OpenRequest { worker: self, id };
        request["id"] = id.into();
        let _ = self.outbox.send(request);
        loop {
            let began = std::time::Instant::now();
            let Ok(Some(mut message)) = tokio::time::timeout(time_left, inbox.recv()).await else {
                // A thread cannot be stopped from outside, so the whole worker goes.
                self.ended.cancel();
                return Err(Error::failed(format!(
                    "TimeoutError: no result after {} s, so Python was restarted",
                    longest.as_secs()
                )));
            };
            time_left = time_left.saturating_sub(began.elapsed());
            match (message["host"].as_str(), &client.context) {
                (None, _) if message["error"].is_string() => return Err(Error::failed(plain(&message["error"]))),
                (None, _) => return Ok(message["value"].take()),
                (Some("log"), Some(context)) => context.log(&plain(&message["level"]), &plain(&message["message"])),
                (Some("ask"), Some(context)) => {
                    let answered = match serde_json::from_value(message["question"].take()) {
                        Ok(question) => Ok(json!(context.caller.ask(question).await)),
                        Err(error) => Err(Error::failed(error)),
                    };
                    answer(&self.outbox, &message, answered);
                }
                (Some(_), _) => serve_unattended(&self.outbox, &message, Some(&client.store)),
            }
        }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.ended.cancel();
    }
}

/// Cancels a request whose future is dropped before its reply.
struct OpenRequest<'a> {
    worker: &'a Worker,
    id: u64,
}

impl Drop for OpenRequest<'_> {
    fn drop(&mut self) {
        if self.worker.routes.lock().open.remove(&self.id).is_some() {
            let _ = self.worker.outbox.send(json!({ "op": "cancel", "id": self.id }));
        }
    }
}

fn answer(outbox: &mpsc::UnboundedSender<Value>, asked: &Value, result: Result<Value>) {
    let _ = outbox.send(match result {
        Ok(value) => json!({ "op": "answer", "id": asked["id"], "value": value }),
        Err(error) => json!({ "op": "answer", "id": asked["id"], "error": error.to_string() }),
    });
}

/// Serves what needs no user.
fn serve_unattended(outbox: &mpsc::UnboundedSender<Value>, message: &Value, store: Option<&Store>) {
    let key = plain(&message["key"]);
    let result = match (message["host"].as_str().unwrap_or_default(), store) {
        ("log", _) => return,
        ("ask", _) => Ok(json!(Answer::Undeliverable)),
        ("state_get", Some(store)) => {
            store.values().map(|all| json!({ "found": all.contains_key(&key), "value": all.get(&key) }))
        }
        ("state_keys", Some(store)) => store.values().map(|all| all.keys().cloned().collect()),
        ("state_set", Some(store)) => store.set(&key, Some(message["value"].clone())).map(|()| Value::Null),
        ("state_delete", Some(store)) => store.set(&key, None).map(|()| Value::Null),
        (other, _) => Err(Error::failed(format!("`{other}` is not available here"))),
    };
    answer(outbox, message, result);
}

async fn write_all(mut outgoing: mpsc::UnboundedReceiver<Value>, mut stdin: Sender) {
    while let Some(message) = outgoing.recv().await
        && stdin.write_all(format!("{message}\n").as_bytes()).await.is_ok()
    {}
}

async fn supervise(
    mut child: Child,
    stdout: Receiver,
    mut stderr: Receiver,
    routes: Arc<Mutex<Routes>>,
    outbox: mpsc::UnboundedSender<Value>,
    ended: CancellationToken,
) {
    let (mut noise, mut chunk) = (Capture::new(2000), Vec::with_capacity(16 << 10));
    let mut lines = FramedRead::new(stdout, LinesCodec::new_with_max_length(MESSAGE_LIMIT));
    let mut stderr_is_open = true;
    let cause = loop {
        tokio::select! {
            biased;
            () = ended.cancelled() => break "it was restarted because another call never returned".to_owned(),
            line = lines.next() => match line.and_then(|line| rhagent_core::json::parse(&line.ok()?).ok()) {
                Some(message) => deliver(message, &mut routes.lock(), &outbox),
                None => match tokio::time::timeout(Duration::from_secs(1), child.wait()).await {
                    Ok(Ok(status)) => break format!("it exited with code {}", exit_code(status)),
                    _ => break "it sent an unreadable message".to_owned(),
                },
            },
            read = stderr.read_buf(&mut chunk), if stderr_is_open => {
                stderr_is_open = matches!(read, Ok(1..));
                noise.push(&chunk);
                chunk.clear();
            }
        }
    };
    ended.cancel();
    drop(child);
    let _ = tokio::time::timeout(Duration::from_millis(50), stderr.read_buf(&mut chunk)).await;
    noise.push(&chunk);
    let noise = noise.take();
    let error = format!("WorkerError: Python ended: {cause}\n{}", cap(&noise.text, 20, 2000, noise.dropped));
    for (_, route) in routes.lock().open.drain() {
        let _ = route.send(json!({ "error": error.trim_end() }));
    }
}

fn deliver(message: Value, routes: &mut Routes, outbox: &mpsc::UnboundedSender<Value>) {
    let is_reply = message["host"].is_null();
    let route = match is_reply {
        true => message["id"].as_u64().and_then(|id| routes.open.remove(&id)),
        false => message["call"].as_u64().and_then(|id| routes.open.get(&id).cloned()),
    };
    match route {
        Some(route) => drop(route.send(message)),
        None if is_reply => {}
        None => serve_unattended(outbox, &message, routes.stores.get(&plain(&message["source"]))),
    }
}
