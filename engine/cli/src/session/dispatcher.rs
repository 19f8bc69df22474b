//! Carries out tasks on the script's thread, whenever the script waits.

use std::sync::Arc;

use futures::future::BoxFuture;
use rhagent_core::script::{EventLoop, from_json, to_json};
use rhagent_core::{Conversation, Event, EventKind};
use serde_json::{Value, json};

use super::front_end::FrontEnd;
use super::state::Session;
use super::tasks::Task;
use crate::view::text::lines_of;

/// The session, as a waiting script sees it.
pub struct Dispatcher(pub Arc<Session>);

impl EventLoop for Dispatcher {
    fn has_work(&self) -> BoxFuture<'_, ()> {
        Box::pin(async move {
            if self.0.tasks.is_running() {
                std::future::pending::<()>().await;
            }
            self.0.front_end().expect_keys(false);
            let is_animated = !self.0.screen.lock().is_plain;
            self.0.tasks.arrival(is_animated).await;
        })
    }

    fn work(&self) {
        self.0.tasks.take().into_iter().for_each(|task| run(&self.0, task));
    }

    fn conversation(&self) -> Option<Conversation> {
        self.0.conversation()
    }
}

/// Sees each event as it happens, since a request needs the user whether or not the script is reading.
pub fn notice(session: &Session, front_end: &dyn FrontEnd, event: Event) {
    if matches!(event.kind, EventKind::ApprovalRequest { .. } | EventKind::Question { .. }) {
        session.tasks.send(Task::Dialog(event.clone().into()));
    }
    front_end.notice(&event);
}

/// Whether an event that comes between turns is worth taking the prompt away for.
pub fn is_news(event: &Event) -> bool {
    use EventKind::{ApprovalRequest, Notice, Question, ToolResult};
    matches!(event.kind, ApprovalRequest { .. } | Question { .. } | Notice { .. } | ToolResult { diff: Some(_), .. })
}

/// Does every task that is waiting.
pub fn catch_up(session: &Arc<Session>) {
    std::iter::from_fn(|| session.tasks.take()).for_each(|task| run(session, task));
}

fn run(session: &Arc<Session>, task: Task) {
    session.tasks.uninterrupted(|| match task {
        Task::Tick => {
            // An error here would be reported a dozen times a second, so it stands in the live area instead.
            let lines =
                session.scripts().call(session, "activity", []).unwrap_or_else(|error| error.to_string().into());
            session.screen.lock().set_status(lines_of(&lines));
        }
        Task::Key(action) => drop(session.hook("on_key", [action.into()])),
        Task::Steer(line) => session.front_end().steer(line),
        Task::Event(event) => drop(session.hook("on_event", [from_json(&json!(event))])),
        Task::Dialog(event) => put(session, &event),
        Task::Call(call) => call(),
    });
}

fn put(session: &Arc<Session>, event: &Event) {
    let (hook, request) = match &event.kind {
        EventKind::ApprovalRequest { request, .. } => ("on_approval", request),
        EventKind::Question { request, .. } => ("on_question", request),
        _ => return,
    };
    if !session.base.is_waiting(request) {
        return;
    }
    let answer = if hook == "on_approval" && session.flags["yes"] == true && session.mode() == "accept-all" {
        Value::Bool(true)
    } else {
        // A script that fails or forgets to answer gives null, which declines.
        let answer = session.tasks.dialog(request, || session.hook(hook, [from_json(&json!(event))]));
        answer.and_then(|answer| to_json(&answer).ok()).unwrap_or_default()
    };
    session.base.answer(request, answer);
}
