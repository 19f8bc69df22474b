//! What other threads want done on the script's thread: dialogs, events, keys and ticks.
//!
//! They are done one at a time, so questions from parallel subagents queue.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use async_trait::async_trait;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use rhai::Dynamic;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};

use super::Repl;
use super::text::Text;
use crate::script::{EventLoop, from_json, to_json};
use crate::types::{Answer, Approval, ApprovalRequest, Event, Mode, Question, User};

const TICK: Duration = Duration::from_millis(80);
/// Time for the events that led up to a question to reach the script before it.
const SETTLING: Duration = Duration::from_millis(10);

pub enum Task {
    Tick,
    Key(String),
    Event(Box<Event>),
    /// A hook to call, what to give it, and where its answer goes.
    Dialog(&'static str, Value, oneshot::Sender<Value>),
}

pub struct Tasks {
    sender: mpsc::UnboundedSender<Task>,
    receiver: Mutex<mpsc::UnboundedReceiver<Task>>,
    is_running: AtomicBool,
    next_tick: Mutex<tokio::time::Instant>,
    /// Where the answer to the open dialog goes.
    asker: Mutex<Option<oneshot::Sender<Value>>>,
    is_dialog_new: AtomicBool,
}

impl Default for Tasks {
    fn default() -> Self {
        let (sender, receiver) = mpsc::unbounded_channel();
        let (is_running, asker, is_dialog_new) = Default::default();
        let next_tick = tokio::time::Instant::now().into();
        Self { sender, receiver: receiver.into(), is_running, next_tick, asker, is_dialog_new }
    }
}

impl Tasks {
    pub fn send(&self, task: Task) {
        let _ = self.sender.send(task);
    }

    /// Does `work` with no task coming between, even if a script that it calls should wait.
    pub fn uninterrupted<T>(&self, work: impl FnOnce() -> T) -> T {
        let was_running = self.is_running.swap(true, Relaxed);
        let value = work();
        self.is_running.store(was_running, Relaxed);
        value
    }

    /// Whether the script is putting an agent's or a tool's question, which the user did not ask for.
    pub fn is_asking(&self) -> bool {
        self.asker.lock().is_some()
    }

    pub fn is_withdrawn(&self) -> bool {
        self.asker.lock().as_ref().is_some_and(oneshot::Sender::is_closed)
    }

    /// Whether such a question has yet to be drawn, so that no key can be meant for it.
    pub fn is_dialog_new(&self) -> bool {
        self.is_dialog_new.load(Relaxed)
    }

    pub fn note_dialog_seen(&self) {
        self.is_dialog_new.store(false, Relaxed);
    }
}

/// Does every task that is waiting.
pub fn catch_up(repl: &Arc<Repl>) {
    let next = || repl.tasks.receiver.lock().try_recv().ok();
    std::iter::from_fn(next).for_each(|task| run(repl, task));
}

fn run(repl: &Arc<Repl>, task: Task) {
    let tasks = &repl.tasks;
    tasks.uninterrupted(|| match task {
        Task::Tick if repl.is_plain => {}
        Task::Tick => {
            // An error here would be reported a dozen times a second, so it stands in the live area instead.
            let lines = repl.scripts().call(repl, "activity", []).unwrap_or_else(|error| error.to_string().into());
            repl.screen.lock().set_status(lines_of(&lines));
        }
        Task::Key(action) => drop(repl.hook("on_key", [action.into()])),
        Task::Event(event) => drop(repl.hook("on_event", [from_json(&json!(event))])),
        Task::Dialog(_, _, asker) if asker.is_closed() => {}
        Task::Dialog(hook, question, asker) => {
            *tasks.asker.lock() = Some(asker);
            tasks.is_dialog_new.store(true, Relaxed);
            let answer = repl.hook(hook, [from_json(&question)]).and_then(|answer| to_json(&answer).ok());
            tasks.note_dialog_seen();
            tasks.asker.lock().take().map(|asker| asker.send(answer.unwrap_or_default()));
        }
    });
}

/// An array of texts as lines, or one text as one.
pub fn lines_of(value: &Dynamic) -> Vec<Text> {
    match value.as_array_ref() {
        Ok(lines) => lines.iter().map(Text::of).collect(),
        Err(_) => Vec::from_iter((!value.is_unit()).then(|| Text::of(value))),
    }
}

/// The REPL, as the engine and a waiting script see it.
pub struct Dispatcher(pub Arc<Repl>);

impl EventLoop for Dispatcher {
    fn next(&self) -> BoxFuture<'_, Box<dyn FnOnce() + Send>> {
        let (repl, tasks) = (self.0.clone(), &self.0.tasks);
        Box::pin(async move {
            if tasks.is_running.load(Relaxed) {
                std::future::pending::<()>().await;
            }
            repl.console.lock().end_dialog();
            let (sent, due) =
                (std::future::poll_fn(|context| tasks.receiver.lock().poll_recv(context)), *tasks.next_tick.lock());
            let task = tokio::time::timeout_at(due, sent).await.ok().flatten().unwrap_or_else(|| {
                *tasks.next_tick.lock() = tokio::time::Instant::now() + TICK;
                Task::Tick
            });
            Box::new(move || run(&repl, task)) as Box<dyn FnOnce() + Send>
        })
    }
}

impl Dispatcher {
    async fn put(&self, hook: &'static str, question: Value) -> Value {
        tokio::time::sleep(SETTLING).await;
        let (asker, answer) = oneshot::channel();
        self.0.tasks.send(Task::Dialog(hook, question, asker));
        self.0.wake.store(true, Relaxed);
        answer.await.unwrap_or_default()
    }
}

#[async_trait]
impl User for Dispatcher {
    async fn approve(&self, request: ApprovalRequest) -> Approval {
        if self.0.flags["yes"] == true && self.0.engine.runtime().mode() == Mode::AcceptAll {
            return Approval::Allow;
        }
        // Only `true` approves, so a script that fails or forgets to answer declines.
        match self.put("on_approval", json!(request)).await {
            Value::Bool(true) => Approval::Allow,
            answer => Approval::Decline(answer.as_str().unwrap_or_default().into()),
        }
    }

    async fn ask(&self, agent: &str, question: Question) -> Answer {
        let mut question = json!(question);
        question["agent"] = agent.into();
        match self.put("on_question", question).await {
            Value::Object(values) => Answer::Submitted(values),
            _ => Answer::Cancelled,
        }
    }
}
