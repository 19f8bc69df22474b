//! Carries out tasks on the script's thread, whenever the script waits.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use futures::future::BoxFuture;
use rhagent_core::{Event, EventKind};
use rhagent_host::Conversation;
use rhagent_host::script::{EventLoop, from_json, to_json};
use serde_json::{Value, json};

use super::state::Repl;
use super::tasks::Task;
use super::text::lines_of;

/// The REPL, as a waiting script sees it.
pub struct Dispatcher(pub Arc<Repl>);

impl EventLoop for Dispatcher {
    fn has_work(&self) -> BoxFuture<'_, ()> {
        Box::pin(async move {
            if self.0.tasks.is_running() {
                std::future::pending::<()>().await;
            }
            self.0.console.lock().end_dialog();
            self.0.tasks.arrival(!self.0.is_plain).await;
        })
    }

    fn work(&self) {
        self.0.tasks.take().into_iter().for_each(|task| run(&self.0, task));
    }

    fn conversation(&self) -> Option<Conversation> {
        self.0.conversation()
    }
}

/// Looks at every event as it happens, for those that need the user whether or not the script is reading.
pub fn notice(repl: &Repl, event: Event) {
    match &event.kind {
        EventKind::Notice { level, text } if level == "attention" => *repl.attention.lock() = Some(text.clone()),
        EventKind::Approval { .. } => *repl.attention.lock() = None,
        EventKind::ApprovalRequest { .. } | EventKind::Question { .. } => {
            repl.tasks.send(Task::Dialog(event.into()));
            repl.wake.store(true, Relaxed);
        }
        _ => {}
    }
}

/// Does every task that is waiting.
pub fn catch_up(repl: &Arc<Repl>) {
    std::iter::from_fn(|| repl.tasks.take()).for_each(|task| run(repl, task));
}

fn run(repl: &Arc<Repl>, task: Task) {
    repl.tasks.uninterrupted(|| match task {
        Task::Tick if repl.is_plain => {}
        Task::Tick => {
            // An error here would be reported a dozen times a second, so it stands in the live area instead.
            let lines = repl.scripts().call(repl, "activity", []).unwrap_or_else(|error| error.to_string().into());
            repl.screen.lock().set_status(lines_of(&lines));
        }
        Task::Key(action) => drop(repl.hook("on_key", [action.into()])),
        Task::Steer(line) => {
            if repl.hook("on_steer", [line.as_str().into()]).is_some_and(|taken| taken.as_bool() == Ok(true)) {
                repl.history.lock().add(&line, &repl.engine.config().keys);
            } else {
                repl.queue(line);
            }
        }
        Task::Event(event) => drop(repl.hook("on_event", [from_json(&json!(event))])),
        Task::Dialog(event) => put(repl, &event),
        Task::Call(call) => call(),
    });
}

fn put(repl: &Arc<Repl>, event: &Event) {
    let (hook, request) = match &event.kind {
        EventKind::ApprovalRequest { request, .. } => ("on_approval", request),
        EventKind::Question { request, .. } => ("on_question", request),
        _ => return,
    };
    if !repl.base.is_waiting(request) {
        return;
    }
    let answer = if hook == "on_approval" && repl.flags["yes"] == true && repl.mode() == "accept-all" {
        Value::Bool(true)
    } else {
        // A script that fails or forgets to answer gives null, which declines.
        let answer = repl.tasks.dialog(request, || repl.hook(hook, [from_json(&json!(event))]));
        answer.and_then(|answer| to_json(&answer).ok()).unwrap_or_default()
    };
    repl.base.answer(request, answer);
}
