//! Work that goes on while a script does something else. A job always ends in a result, so one failure loses no other.

use std::sync::Arc;
use std::time::Duration;

use futures::future::{BoxFuture, Shared, join_all};
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use parking_lot::Mutex;
use rhai::{Array, Dynamic, FnPtr, Map, NativeCallContext};
use serde_json::json;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::tools::{self, ToolValue};
use crate::conversation::run::Run;
use crate::script::invocation::Invocation;
use crate::script::package::Registrar;
use crate::script::value::{Fallible, from_json, seconds, to_arguments, to_json};
use crate::types::{Error, Event, RunResult, Status, StopReason};

#[derive(Clone)]
pub struct Job {
    invocation: Arc<Invocation>,
    outcome: Shared<BoxFuture<'static, RunResult>>,
    cancel: CancellationToken,
    /// A chat's events wait here for the script to read them.
    events: Arc<Mutex<Option<mpsc::UnboundedReceiver<Event>>>>,
}

impl Job {
    fn new(
        invocation: Arc<Invocation>,
        cancel: CancellationToken,
        work: impl Future<Output = RunResult> + Send + 'static,
    ) -> Self {
        let outcome =
            tokio::spawn(work).map(|ended| ended.unwrap_or_else(|error| RunResult::from_error(&Error::failed(error))));
        Self { invocation, outcome: outcome.boxed().shared(), cancel, events: Arc::default() }
    }

    pub fn of_run(invocation: Arc<Invocation>, run: Run, keep_events: bool) -> Self {
        let (observer, tap, (sender, receiver)) =
            (invocation.events.clone(), invocation.tap.clone(), mpsc::unbounded_channel());
        let cancel = run.canceller();
        let work = run.watch(move |event| {
            let copy = tap.as_ref().map(|tap| (tap, event.clone()));
            if keep_events {
                drop(sender.send(event))
            } else {
                observer(event)
            }
            copy.into_iter().for_each(|(tap, event)| tap(event));
        });
        Self { events: Arc::new(keep_events.then_some(receiver).into()), ..Self::new(invocation, cancel, work) }
    }

    /// Its result, passing on the events that the script has not asked for.
    async fn ended(self) -> RunResult {
        let events = self.events.lock().take();
        if let Some(mut events) = events {
            while let Some(event) = events.recv().await {
                (self.invocation.events)(event);
            }
        }
        self.outcome.await
    }

    pub fn result(&self) -> Fallible<Dynamic> {
        Ok(from_json(&json!(self.invocation.wait(self.clone().ended())?)))
    }
}

/// A job in a `for` loop gives its events. Leaving the loop early cancels it.
struct Events {
    job: Job,
    receiver: Option<mpsc::UnboundedReceiver<Event>>,
}

impl IntoIterator for Job {
    type Item = Fallible<Dynamic>;
    type IntoIter = Box<dyn Iterator<Item = Self::Item>>;

    fn into_iter(self) -> Self::IntoIter {
        let receiver = self.events.lock().take();
        match receiver {
            Some(_) => Box::new(Events { job: self, receiver }),
            None => Box::new([Err("only a chat's turn has events to read, and only once".into())].into_iter()),
        }
    }
}

impl Iterator for Events {
    type Item = Fallible<Dynamic>;

    fn next(&mut self) -> Option<Self::Item> {
        let event = self.job.invocation.wait(self.receiver.as_mut()?.recv()).transpose()?;
        Some(event.map(|event| from_json(&json!(event))))
    }
}

impl Drop for Events {
    fn drop(&mut self) {
        self.job.cancel.cancel();
    }
}

/// Results in the order that their jobs end, each with the `index` of its job.
#[derive(Clone)]
struct AsFinished(Arc<Invocation>, Vec<Job>);

impl IntoIterator for AsFinished {
    type Item = Fallible<Dynamic>;
    type IntoIter = Box<dyn Iterator<Item = Self::Item>>;

    fn into_iter(self) -> Self::IntoIter {
        let Self(invocation, jobs) = self;
        let indexed = |(index, job): (usize, Job)| job.ended().map(move |result| (index, result));
        let mut pending: FuturesUnordered<_> = jobs.into_iter().enumerate().map(indexed).collect();
        Box::new(std::iter::from_fn(move || {
            Some(invocation.wait(pending.next()).transpose()?.map(|(index, result)| {
                let mut result = json!(result);
                result["index"] = index.into();
                from_json(&result)
            }))
        }))
    }
}

pub fn register(add: &mut Registrar) {
    add.value::<Job>("Job", |_| "job".into());
    add.0.set_iterable_result::<Job, Dynamic>();
    add.0.set_iterable_result::<AsFinished, Dynamic>();
    add.function("start", |context: NativeCallContext, tool: ToolValue, args: Map| {
        let invocation = Invocation::of(&context)?;
        let cancel = invocation.jobs().child_token();
        let work = tools::call(&invocation, &tool, to_arguments(args)?, cancel.clone())?.map(|ended| match ended {
            Ok(output) => {
                RunResult { text: output.text.clone(), data: output.into_value(), ..RunResult::new(Status::Ok) }
            }
            Err(error) => RunResult::from_error(&error),
        });
        Ok(Job::new(invocation, cancel, work))
    });
    add.function("wait", |job: Job| job.result());
    add.function("cancel", |job: Job| {
        job.cancel.cancel();
        Ok(())
    });
    add.property("done", |job: &mut Job| Ok(job.outcome.clone().now_or_never().is_some()));
    for field in ["status", "text", "data", "usage", "cost", "error"] {
        add.property(field, move |job: &mut Job| {
            Ok(from_json(&json!(job.invocation.wait(job.clone().ended())?)[field]))
        });
    }
    add.function("wait_all", |context: NativeCallContext, jobs: Array| wait_all(&context, jobs, None));
    add.function("wait_all", |context: NativeCallContext, jobs: Array, time: Dynamic| {
        wait_all(&context, jobs, Some(seconds(&time)?))
    });
    add.function("once", |context: NativeCallContext, key: &str, work: FnPtr| -> Fallible<Dynamic> {
        let journal = Invocation::of(&context)?.run_options().journal;
        let entry = journal.map(|journal| journal.entry(json!(["once", key]))).transpose()?;
        if let Some(done) = entry.as_ref().and_then(|entry| entry.done.as_ref()) {
            return Ok(from_json(&done.value));
        }
        let call = || work.call_within_context(&context, ());
        let value = to_json(&entry.as_ref().map_or_else(call, |entry| entry.enclose(call))?)?;
        entry.inspect(|entry| entry.finish(value.clone(), Vec::new()));
        Ok(from_json(&value))
    });
    add.function("as_finished", |context: NativeCallContext, jobs: Array| {
        Ok(AsFinished(Invocation::of(&context)?, only_jobs(jobs)?))
    });
}

fn only_jobs(values: Array) -> Fallible<Vec<Job>> {
    values
        .into_iter()
        .map(|value| value.flatten().try_cast().ok_or_else(|| "expected jobs, as `start` gives".into()))
        .collect()
}

/// Every result, in order. A job that is still running when the time is up is cancelled.
fn wait_all(context: &NativeCallContext, jobs: Array, time: Option<Duration>) -> Fallible<Dynamic> {
    let within_time = async |job: Job| {
        let mut ended = std::pin::pin!(job.clone().ended());
        if let Ok(result) = tokio::time::timeout(time.unwrap_or(Duration::MAX), &mut ended).await {
            return result;
        }
        job.cancel.cancel();
        match ended.await {
            late if late.status == Status::Interrupted => RunResult {
                status: Status::Limit,
                error: Some("it timed out".into()),
                stop_reason: Some(StopReason::Timeout),
                ..late
            },
            just_in_time => just_in_time,
        }
    };
    Ok(from_json(&json!(Invocation::of(context)?.wait(join_all(only_jobs(jobs)?.into_iter().map(within_time)))?)))
}
