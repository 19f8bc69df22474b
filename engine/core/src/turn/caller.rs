//! What a worker offers the tools that it calls.

use crate::runtime::worker::Identity;
use crate::types::Background;
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use tokio_util::sync::CancellationToken;

use super::dispatch;
use crate::gate::running;
use crate::gate::verdict::Call;
use crate::records::transcript::Record;
use crate::runtime::worker::Worker;
use crate::types::{
    Answer, Arguments, Caller, Change, Contract, Memory, Output, Place, Question, Result, Stores, ToolContext,
};

#[async_trait]
impl Caller for Worker {
    fn place(&self) -> &Place {
        &self.shared.place
    }

    fn requester(&self) -> u64 {
        self.shared.options.requester
    }

    fn mode(&self) -> String {
        self.mode()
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

    fn background(&self) -> &Arc<Background> {
        &self.shared.background
    }

    fn detached(&self, cancel: CancellationToken) -> Arc<dyn Caller> {
        let Identity { run, parent, budgets, .. } = &self.id;
        let (run, parent, budgets, call) = (run.clone(), parent.clone(), budgets.clone(), Some("background".into()));
        let (shared, agent) = (self.shared.detached(cancel.clone()), self.agent.clone());
        let worker = Worker::new(shared, Identity { run, parent, call, budgets, cancel }, agent, self.tools.clone());
        worker.model.lock().clone_from(&self.model.lock());
        worker
    }

    fn stores(&self) -> Stores {
        self.stores(false)
    }

    fn tools(&self) -> Vec<Arc<Contract>> {
        self.tools.iter().map(|entry| entry.tool.contract().clone()).collect()
    }

    async fn call(self: Arc<Self>, name: &str, args: Arguments, context: &ToolContext) -> Result<Output> {
        let (nesting, approved_command) = (context.nesting + 1, context.approved_command.clone());
        let call = Call {
            nesting,
            approved_command,
            is_optional: context.is_optional,
            ..Call::new(name, args, context.cancel.clone())
        };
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

    fn record_changes(&self, changes: Vec<Change>) {
        if !changes.is_empty() {
            self.write(&Record::Changes(changes));
        }
    }

    fn edited_unsaved(&self, path: &Path, unsaved: &[u8]) {
        self.shared.tracker.iter().for_each(|tracker| tracker.start_from(path, unsaved));
    }
}
