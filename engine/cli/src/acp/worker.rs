//! Runs one session for an editor, on a thread of its own: its requests in order, and their cancellation.
//!
//! What scripts show is kept for `scripts/editor.rhai` to pass on, so stdout carries only the protocol.

use std::sync::Arc;

use parking_lot::Mutex;
use rhagent_core::script::{from_json, to_json};
use rhagent_core::{Error, Result, RunOptions};
use rhagent_host::Builder;
use serde_json::{Value, json};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio_util::sync::CancellationToken;

use crate::session::tasks::Task;
use crate::session::{self, FrontEnd, Session, scripts};
use crate::view::screen::Screen;
use crate::view::theme::Depth;

type Job = Box<dyn FnOnce(&Arc<Session>) + Send>;

pub struct Worker {
    pub session: Arc<Session>,
    jobs: UnboundedSender<Job>,
    calls: Arc<Mutex<Calls>>,
    ended: CancellationToken,
}

#[derive(Default)]
struct Calls {
    /// A call is void if this has grown since it was queued.
    cancellations: u64,
    /// One is running, and has not been interrupted yet.
    can_be_interrupted: bool,
}

impl Worker {
    pub async fn start(builder: Builder, flags: Value, editor: Arc<dyn FrontEnd>) -> Result<Self> {
        let screen = Screen::shared(Depth::Plain)?;
        let engine = builder.on_print(Screen::printer(&screen)).build()?;
        let base = engine.conversation().interactive();
        let session = Session::new(engine, base, RunOptions::new(), flags, screen, CancellationToken::new());

        let ((jobs, queue), ended) = (unbounded_channel(), CancellationToken::new());
        let (host, served, ending) =
            (Arc::new(session.engine.invocation(session.end.clone())), session.clone(), ended.clone());
        let (loaded, is_loaded) = tokio::sync::oneshot::channel();
        tokio::spawn(async move {
            let _ends = ending.drop_guard();
            let serve = move |_: &_| {
                let outcome = scripts::load(&served, editor).map(|scripts| *served.scripts.lock() = Some(scripts));
                if loaded.send(outcome.clone()).is_ok() && outcome.is_ok() {
                    serve(&served, queue);
                }
                served.let_go();
                Ok(())
            };
            host.on_thread(serve).await
        });
        is_loaded.await.map_err(Error::failed)??;
        Ok(Self { session, jobs, calls: Arc::default(), ended })
    }

    /// Calls a function of the script after those that are queued. Its outcome is `None` if it was cancelled.
    pub fn queue(
        &self,
        function: &'static str,
        value: Value,
        done: impl FnOnce(Option<Result<Value>>) + Send + 'static,
    ) {
        let (calls, queued_at) = (self.calls.clone(), self.calls.lock().cancellations);
        let _ = self.jobs.send(Box::new(move |session| {
            let is_wanted = |running: bool| {
                let mut calls = calls.lock();
                calls.can_be_interrupted = running;
                calls.cancellations == queued_at
            };
            let outcome = is_wanted(true).then(|| call_with_queued(session, function, &value));
            let is_still_wanted = is_wanted(false);
            session.resume();
            done(outcome.filter(|_| is_still_wanted));
        }));
    }

    /// Calls a function of the script as soon as the script waits, even in the middle of a turn.
    pub fn interject(&self, function: &'static str, value: Value, done: impl FnOnce(Result<Value>) + Send + 'static) {
        let session = self.session.clone();
        self.session.tasks.send(Task::Call(Box::new(move || done(call(&session, function, &value)))));
    }

    /// Stops the running call and those that are queued.
    pub fn cancel(&self) {
        let mut calls = self.calls.lock();
        calls.cancellations += 1;
        if std::mem::take(&mut calls.can_be_interrupted) {
            self.session.interrupt();
        }
    }

    /// Lets the turn wind up, and then ends the scripts and the engine's children.
    pub async fn close(&self) {
        self.cancel();
        let _ = self.jobs.send(Box::new(|session| session.end.cancel()));
        let _ = tokio::time::timeout(std::time::Duration::from_secs(2), self.ended.cancelled()).await;
        self.session.end.cancel();
        self.session.engine.shutdown().await;
    }
}

fn serve(session: &Arc<Session>, mut queue: UnboundedReceiver<Job>) {
    while let Ok(Some(job)) = session.scripts().invocation.wait(queue.recv()) {
        session::catch_up(session);
        job(session);
    }
    // Whoever queued a call waits for its answer.
    queue.close();
    std::iter::from_fn(|| queue.try_recv().ok()).for_each(|job| job(session));
}

/// A line that a script has queued is a further prompt, within the same request.
fn call_with_queued(session: &Arc<Session>, function: &str, value: &Value) -> Result<Value> {
    let mut outcome = call(session, function, value);
    while let Some(line) = session.next_queued() {
        outcome = outcome.and_then(|_| call(session, "on_prompt", &json!([{ "text": line }])));
    }
    outcome
}

fn call(session: &Arc<Session>, function: &str, value: &Value) -> Result<Value> {
    let called = session.scripts().call(session, function, [from_json(value)]);
    to_json(&called.map_err(|error| Error::new(error.kind(), session.describe(&error)))?).map_err(Error::failed)
}
