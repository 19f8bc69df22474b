//! Runs the calls of one step, and records their results in order.

use std::sync::Arc;

use futures::StreamExt;
use futures::stream::FuturesOrdered;

use super::order::{Group, Position};
use super::running::{self, Admitted};
use super::verdict::Call;
use crate::records::history::History;
use crate::records::transcript::Record;
use crate::runtime::worker::Worker;
use crate::types::seen::Seen;
use crate::types::{Entry, Message, Output, Place, Result, ToolCall, ToolResult};

/// Calls that only read run side by side. Any other waits for those before it, and holds back those after.
pub async fn run(worker: &Arc<Worker>, history: &mut History, calls: &[ToolCall]) {
    let (mut running, mut group) = (FuturesOrdered::new(), Group::default());
    for (at, call) in calls.iter().enumerate() {
        let admitted = running::admit(worker, Call::by_model(call, worker.id.cancel.clone())).await;
        let only_reads = admitted.only_reads();
        while !only_reads && let Some(result) = running.next().await {
            worker.record(history, result);
        }
        let position = group.join(admitted.may_escalate());
        running.push_back(result_of(call, admitted, position));
        if !only_reads || at + 1 == calls.len() {
            while let Some(result) = running.next().await {
                worker.record(history, result);
            }
            group = Group::default();
        }
    }
    if let Some(files) = worker.memory.get::<Seen>().take_unsaved() {
        worker.record(history, Record::Seen(files));
    }
}

/// Gives results to the calls that a killed process left without. Only one that just reads files is made again.
pub async fn resume(worker: &Arc<Worker>, history: &mut History, calls: &[ToolCall]) {
    for call in calls {
        if is_repeatable(&worker.tools, call, &worker.shared.place) {
            run(worker, history, std::slice::from_ref(call)).await;
        } else {
            let unknown = "rhagent was stopped during this call, so its outcome is unknown; check before you repeat it";
            worker.record(history, Record::Message(Message::Tool(ToolResult::error(call, unknown))));
        }
    }
}

/// Whether a call is known to only read, so that it can be made again.
pub fn is_repeatable(tools: &[Entry], call: &ToolCall, place: &Place) -> bool {
    let entry = tools.iter().find(|entry| entry.is_called(&call.name) && entry.is_built_in());
    entry.is_some_and(|entry| entry.tool.effects(&call.args, place).is_ok_and(|effects| effects.only_reads()))
}

async fn result_of(call: &ToolCall, admitted: Admitted, position: Position) -> Record {
    Record::Message(Message::Tool(as_result(call, admitted.run(Some(position)).await)))
}

pub fn as_result(call: &ToolCall, outcome: Result<Output>) -> ToolResult {
    match outcome {
        Ok(Output { text, images, .. }) => {
            ToolResult { id: call.id.clone(), name: call.name.clone(), text, is_error: false, images }
        }
        Err(error) => ToolResult::error(call, error),
    }
}
