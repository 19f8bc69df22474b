//! Work that goes on while a script does something else. A job always ends in a result, so one failure loses no other.

use std::sync::Arc;
use std::time::Duration;

use futures::future::{BoxFuture, Shared, join_all};
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use indexmap::IndexMap;
use parking_lot::Mutex;
use rhai::{Array, Dynamic, Map, NativeCallContext};
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use rhagent_core::script::natives::tools::{self, ToolValue};
use rhagent_core::script::{Fallible, Invocation, Registrar, from_json, seconds, to_arguments};
use rhagent_core::text::sha256;
use rhagent_core::{Error, Event, EventKind, Journal, Run, RunResult, Status, StopReason};

#[derive(Clone)]
pub struct Job {
    invocation: Arc<Invocation>,
    outcome: Shared<BoxFuture<'static, RunResult>>,
    cancel: CancellationToken,
    /// A chat's events wait here for the script to read them.
    events: Arc<Mutex<Option<mpsc::UnboundedReceiver<Event>>>>,
    journalled: Option<(Arc<dyn Journal>, String)>,
}

impl Job {
    pub fn new(
        invocation: Arc<Invocation>,
        cancel: CancellationToken,
        work: impl Future<Output = RunResult> + Send + 'static,
    ) -> Self {
        let outcome =
            tokio::spawn(work).map(|ended| ended.unwrap_or_else(|error| RunResult::from_error(&Error::failed(error))));
        Self { invocation, outcome: outcome.boxed().shared(), cancel, events: Arc::default(), journalled: None }
    }

    pub fn of_run(invocation: Arc<Invocation>, run: Run, keep_events: bool) -> Self {
        let (observer, tap, (sender, receiver)) =
            (invocation.events.clone(), invocation.tap.clone(), mpsc::unbounded_channel());
        let (cancel, journalled) = (run.canceller(), run.journalled.clone());
        let work = run.watch(move |event| {
            let copy = tap.as_ref().map(|tap| (tap, event.clone()));
            if keep_events {
                drop(sender.send(event))
            } else {
                observer(event)
            }
            copy.into_iter().for_each(|(tap, event)| tap(event));
        });
        Self {
            events: Arc::new(keep_events.then_some(receiver).into()),
            journalled,
            ..Self::new(invocation, cancel, work)
        }
    }

    /// The same job, for another script to wait for.
    pub fn for_script(&self, invocation: Arc<Invocation>) -> Self {
        Self { invocation, ..self.clone() }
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

    /// A result as the script gets it. From here on, what it does may rest on a failure.
    fn show(&self, result: &RunResult) -> Value {
        if let Some((journal, key)) = self.journalled.as_ref().filter(|_| result.status != Status::Ok) {
            journal.saw_failure(key, json!(result));
        }
        json!(result)
    }

    fn wait(&self) -> Fallible<Value> {
        Ok(self.show(&self.invocation.wait(self.clone().ended())?))
    }

    pub fn result(&self) -> Fallible<Dynamic> {
        Ok(from_json(&self.wait()?))
    }

    fn is_done(&mut self) -> Fallible<bool> {
        let has_ended = self.outcome.clone().now_or_never().is_some();
        let Some((journal, key)) = self.journalled.clone() else { return Ok(has_ended) };
        Ok(journal.has_ended(&key, has_ended)?)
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
        if let Ok(Event { kind: EventKind::Result(result), parent: None, .. }) = &event {
            self.job.show(result);
        }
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
        let journal = invocation.run_options().journal;
        let keys: Vec<_> = jobs.iter().map(|job| job.journalled.as_ref().map(|(_, key)| key)).collect();
        let (asked, mut pending, mut early) =
            (json!(["next of", sha256(json!(keys).to_string())]), ending(&jobs), IndexMap::new());
        let mut next = move || -> Fallible<Option<Dynamic>> {
            // Under a journal they come in the order that they had.
            let entry = journal.clone().map(|journal| journal.entry(asked.clone())).transpose()?;
            let due = entry.as_ref().and_then(|entry| entry.done.as_ref()?.value.as_u64()).map(|index| index as usize);
            while due.map_or(early.is_empty(), |due| !early.contains_key(&due)) && !pending.is_empty() {
                early.extend(invocation.wait(pending.next())?);
            }
            let found = due.and_then(|due| early.shift_remove_entry(&due));
            let Some((index, result)) = found.or_else(|| early.shift_remove_index(0)) else { return Ok(None) };
            entry.filter(|_| due.is_none()).inspect(|entry| entry.journal.finish(&entry.key, index.into(), Vec::new()));
            let mut result = jobs[index].show(&result);
            result["index"] = index.into();
            Ok(Some(from_json(&result)))
        };
        Box::new(std::iter::from_fn(move || next().transpose()))
    }
}

fn ending(jobs: &[Job]) -> FuturesUnordered<impl Future<Output = (usize, RunResult)> + use<>> {
    jobs.iter().cloned().enumerate().map(|(index, job)| job.ended().map(move |result| (index, result))).collect()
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
        // A replay must not take up work that was called off.
        job.show(&RunResult::from_error(&Error::interrupted()));
        job.cancel.cancel();
        Ok(())
    });
    add.property("done", Job::is_done);
    for field in ["status", "text", "data", "usage", "cost", "error"] {
        add.property(field, move |job: &mut Job| Ok(from_json(&job.wait()?[field])));
    }
    add.function("wait_all", |context: NativeCallContext, jobs: Array| wait_all(&context, jobs, None));
    add.function("wait_all", |context: NativeCallContext, jobs: Array, time: Dynamic| {
        wait_all(&context, jobs, Some(seconds(&time)?))
    });
    add.function("wait_any", |context: NativeCallContext, jobs: Array| {
        let first = Invocation::of(&context)?.wait(ending(&only_jobs(jobs)?).next())?;
        Ok(from_json(&json!(first.map(|(index, _)| index))))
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
    let jobs = only_jobs(jobs)?;
    let results = Invocation::of(context)?.wait(join_all(jobs.iter().cloned().map(within_time)))?;
    Ok(from_json(&jobs.iter().zip(&results).map(|(job, result)| job.show(result)).collect()))
}
