//! What a worker offers the tools that it calls.

use std::sync::Arc;

use async_trait::async_trait;
use tokio_util::sync::CancellationToken;

use super::dispatch;
use crate::gate::running;
use crate::gate::verdict::Call;
use crate::records::transcript::Record;
use crate::runtime::worker::Worker;
use crate::types::{
    Answer, Arguments, Caller, Contract, FileChange, Memory, Output, Place, Question, Result, Stores, ToolContext,
};

#[async_trait]
impl Caller for Worker {
    fn place(&self) -> &Place {
        &self.shared.place
    }

    fn requester(&self) -> u64 {
        self.shared.options.requester
    }

    fn ends_processes(&self) -> &CancellationToken {
        &self.shared.ends_processes
    }

    fn owner(&self) -> Option<u64> {
        self.shared.controls.get(|it| it.owner)
    }

    fn memory(&self) -> &Memory {
        &self.memory
    }

    fn shared_memory(&self) -> &Memory {
        &self.shared.memory
    }

    fn stores(&self) -> Stores {
        self.stores(false)
    }

    fn tools(&self) -> Vec<Arc<Contract>> {
        self.tools.iter().map(|entry| entry.tool.contract().clone()).collect()
    }

    async fn call(self: Arc<Self>, name: &str, args: Arguments, context: &ToolContext) -> Result<Output> {
        let (nesting, approved_command) = (context.nesting + 1, context.approved_command.clone());
        let call = Call { nesting, approved_command, ..Call::new(name, args, context.cancel.clone()) };
        running::admit(&self, call).await.run(None).await
    }

    async fn dispatch(self: Arc<Self>, agent: String, task: String, context: &ToolContext) -> Result<Output> {
        dispatch::run(&self, agent, task, context).await
    }

    async fn ask(&self, question: Question) -> Answer {
        let asked = self.shared.controls.ask(question, &self.runtime().config.keys, |event| self.emit(event));
        self.id.cancel.run_until_cancelled(asked).await.unwrap_or(Answer::Cancelled)
    }

    fn notice(&self, level: &str, text: &str) {
        self.notice(level, text);
    }

    fn record_change(&self, change: FileChange<'_>) {
        if let Some((tracker, typed)) = self.shared.tracker.as_ref().zip(change.before.filter(|_| change.was_unsaved)) {
            tracker.start_from(change.path, typed);
        }
        // A workspace is gone by the time that anyone could undo it.
        if let Some(project) = self.runtime().project.as_ref().filter(|_| self.shared.place.copy.is_none()) {
            self.write(&Record::Edit(project.describe_edit(change)));
        }
    }
}
