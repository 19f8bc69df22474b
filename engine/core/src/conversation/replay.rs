//! A run under a journal: given again if it finished, continued if it did not, and otherwise recorded as it goes.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::gate::calls::{as_result, is_repeatable};
use crate::gate::running;
use crate::gate::verdict::Call;
use crate::records::history::History;
use crate::records::journal::Entry;
use crate::records::log::Log;
use crate::records::transcript::Record;
use crate::runtime::options::RunOptions;
use crate::runtime::worker::{Identity, Shared, Worker};
use crate::turn::steps::{self, Assignment};
use crate::types::text::plain;
use crate::types::{Agent, EventKind, Message, RunResult, ServedModel, Status, ToolSet};

/// What makes two runs the same. `follows` has the marks of the earlier turn, and of the last work in its workspace.
pub fn asked(agent: &Agent, model: &dyn ServedModel, task: &str, options: &RunOptions, follows: [&str; 2]) -> Value {
    let RunOptions { effort, max_steps, max_tokens, max_cost, timeout, schema, images, workspace, .. } = options;
    json!([
        [&agent.name, &agent.prompt, model.name(), task],
        [json!(agent.tools), json!(agent.disallowed_tools), json!(max_steps.or(agent.max_steps))],
        [json!(effort), json!(max_tokens), json!(max_cost), json!(timeout), json!(images), json!(workspace.is_some())],
        schema.as_ref().map(|schema| &schema.json),
        follows,
    ])
}

pub async fn run(
    shared: Arc<Shared>,
    id: Identity,
    history: &mut History,
    job: Assignment<'_>,
    log: &Mutex<Log>,
    entry: &mut Entry,
) -> (Arc<Worker>, RunResult) {
    let is_whole = entry.done.as_ref().is_some_and(|done| !done.failed);
    let is_stale = entry.journal.refreshes() && is_whole && reads_differ(&shared, &id, &job, entry).await;
    if is_stale || (entry.done.is_none() && !entry.records.iter().any(|record| matches!(record, Record::Message(_)))) {
        entry.restart();
    }
    let (mut steps, journal) = (None, entry.journal.clone());
    let reused = journal.count_run(entry.done.as_ref());
    for record in std::mem::take(&mut entry.records) {
        match &record {
            Record::Message(message) => *steps.get_or_insert(0) += u32::from(matches!(message, Message::Assistant(_))),
            // It counts toward this run's own result and limit, but it is not paid again.
            Record::Spent { usage, cost, .. } => [&id.budgets[0], reused].iter().for_each(|it| it.spend(*usage, *cost)),
            _ => {}
        }
        log.lock().remember(&record);
        history.apply(record);
    }
    log.lock().restore_memory();
    if let Some(done) = &entry.done {
        let worker = Worker::new(shared, id, job.agent, Vec::new());
        let result = RunResult {
            text: plain(&done.value["text"]),
            data: done.value["data"].clone(),
            model: done.value["model"].as_str().map(String::from),
            steps: steps.unwrap_or_default(),
            usage: worker.spent().usage(),
            cost: worker.spent().cost(),
            unsent: job.inbox.close(),
            error: done.value["error"].as_str().map(String::from),
            stop_reason: Deserialize::deserialize(&done.value["stop_reason"]).ok(),
            ..RunResult::new(Status::deserialize(&done.value["status"]).unwrap_or(Status::Ok))
        };
        let start = EventKind::Start { model: job.model.name().to_owned(), task: job.task };
        for kind in [start, EventKind::Text { text: result.text.clone() }] {
            (worker.shared.sink)(worker.event(kind));
        }
        return (worker, result);
    }
    log.lock().journal = Some((journal, entry.key.clone()));
    let (worker, result) = steps::run(shared, id, history, Assignment { resumed_steps: steps, ..job }).await;
    log.lock().journal = None;
    if result.status == Status::Ok {
        let value = json!({ "text": result.text, "data": result.data, "model": result.model });
        match &worker.shared.options.workspace {
            Some(workspace) => workspace.finish(entry, value).await,
            None => entry.finish(value, Vec::new()),
        }
    }
    (worker, result)
}

/// Whether a finished run did nothing but read, and one of its calls would now give something else.
async fn reads_differ(shared: &Shared, id: &Identity, job: &Assignment<'_>, entry: &Entry) -> bool {
    let (mut calls, mut results) = (Vec::new(), HashMap::new());
    for record in &entry.records {
        match record {
            Record::Message(Message::Assistant(reply)) => calls.extend(&reply.calls),
            Record::Message(Message::Tool(result)) => drop(results.insert(&result.id, result)),
            _ => {}
        }
    }
    // As a read-only agent, so that the kernel holds these calls to reading.
    let (runtime, agent) = (&shared.runtime, Arc::new(Agent::clone(&job.agent).tools(ToolSet::ReadOnly)));
    let tools = runtime.toolbox.select(&agent, false, false, false).await.items;
    let only_read =
        job.agent.tools == ToolSet::ReadOnly || calls.iter().all(|call| is_repeatable(&tools, call, &shared.place));
    if !only_read || shared.options.workspace.is_some() {
        return false;
    }
    let log = Arc::default();
    let quiet = Shared::new(runtime.clone(), Arc::new(drop), &log, shared.options.clone(), id.cancel.clone());
    let id = Identity {
        run: id.run.clone(),
        parent: None,
        call: None,
        budgets: id.budgets.clone(),
        cancel: id.cancel.clone(),
    };
    let worker = Worker::new(quiet, id, agent, tools);
    for call in calls {
        let now = running::admit(&worker, Call::by_model(call, worker.id.cancel.clone())).await.run(None).await;
        let now = as_result(call, now);
        if results.get(&call.id).is_none_or(|then| then.text != now.text || then.images != now.images) {
            return !worker.id.cancel.is_cancelled();
        }
    }
    false
}
