//! The REPL's scripts with an editor in the terminal's place, so that commands, skills and grants work there too.
//!
//! `scripts/editor.rhai` then has the hooks. What scripts show is kept for it to pass on, and stdio is never touched.

use std::sync::Arc;

use parking_lot::Mutex;
use rhagent_core::{Error, Result};
use rhagent_host::script::{from_json, to_json};
use rhagent_host::{Builder, RunOptions};
use serde_json::Value;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio_util::sync::CancellationToken;

use super::screen::Screen;
use super::state::{Editor, Repl};
use super::tasks::Task;
use super::theme::Depth;
use super::{dispatcher, scripts};

type Job = Box<dyn FnOnce(&Arc<Repl>) + Send>;

/// One conversation's scripts, on a thread of their own.
pub struct Remote {
    repl: Arc<Repl>,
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

impl Remote {
    pub async fn start(builder: Builder, flags: Value, editor: Arc<dyn Editor>) -> Result<Self> {
        let screen = Screen::shared(Depth::Plain)?;
        let engine = builder.on_print(Screen::printer(&screen)).build()?;
        let base = engine.conversation().interactive();
        let repl = Repl::new(engine, base, RunOptions::new(), flags, screen, CancellationToken::new());
        let repl = Arc::new(Repl { editor: Some(editor), ..repl });
        let ((jobs, queue), ended) = (unbounded_channel(), CancellationToken::new());
        let (host, served, ending) = (Arc::new(repl.engine.invocation(repl.end.clone())), repl.clone(), ended.clone());
        let (loaded, is_loaded) = tokio::sync::oneshot::channel();
        tokio::spawn(async move {
            let _ends = ending.drop_guard();
            let serve = move |_: &_| {
                let outcome = scripts::load(&served).map(|scripts| *served.scripts.lock() = Some(scripts));
                if loaded.send(outcome.clone()).is_ok() && outcome.is_ok() {
                    serve(&served, queue);
                }
                served.let_go();
                Ok(())
            };
            host.on_thread(serve).await
        });
        is_loaded.await.map_err(Error::failed)??;
        Ok(Self { repl, jobs, calls: Arc::default(), ended })
    }

    /// Calls a function of the script after those that are queued. Its outcome is `None` if it was cancelled.
    pub fn queue(
        &self,
        function: &'static str,
        value: Value,
        done: impl FnOnce(Option<Result<Value>>) + Send + 'static,
    ) {
        let (calls, queued_at) = (self.calls.clone(), self.calls.lock().cancellations);
        let _ = self.jobs.send(Box::new(move |repl| {
            let is_wanted = |running: bool| {
                let mut calls = calls.lock();
                calls.can_be_interrupted = running;
                calls.cancellations == queued_at
            };
            let outcome = is_wanted(true).then(|| call(repl, function, &value));
            let is_still_wanted = is_wanted(false);
            repl.resume();
            done(outcome.filter(|_| is_still_wanted));
        }));
    }

    /// Calls a function of the script as soon as the script waits, even in the middle of a turn.
    pub fn interject(&self, function: &'static str, value: Value, done: impl FnOnce(Result<Value>) + Send + 'static) {
        let repl = self.repl.clone();
        self.repl.tasks.send(Task::Call(Box::new(move || done(call(&repl, function, &value)))));
    }

    /// Stops the running call and those that are queued.
    pub fn cancel(&self) {
        let mut calls = self.calls.lock();
        calls.cancellations += 1;
        if std::mem::take(&mut calls.can_be_interrupted) {
            self.repl.interrupt();
        }
    }

    /// Lets the turn wind up, and then ends the scripts and the engine's children.
    pub async fn close(&self) {
        self.cancel();
        let _ = self.jobs.send(Box::new(|repl| repl.end.cancel()));
        let _ = tokio::time::timeout(std::time::Duration::from_secs(2), self.ended.cancelled()).await;
        self.repl.end.cancel();
        self.repl.engine.shutdown().await;
    }
}

fn serve(repl: &Arc<Repl>, mut queue: UnboundedReceiver<Job>) {
    while let Ok(Some(job)) = repl.scripts().invocation.wait(queue.recv()) {
        dispatcher::catch_up(repl);
        job(repl);
    }
    // Whoever queued a call waits for its answer.
    queue.close();
    std::iter::from_fn(|| queue.try_recv().ok()).for_each(|job| job(repl));
}

fn call(repl: &Arc<Repl>, function: &str, value: &Value) -> Result<Value> {
    let called = repl.scripts().call(repl, function, [from_json(value)]);
    to_json(&called.map_err(|error| Error::new(error.kind(), repl.describe(&error)))?).map_err(Error::failed)
}
