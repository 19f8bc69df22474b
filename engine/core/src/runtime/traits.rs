//! What the loop asks of whoever supplies its tools and watches its files.

use std::any::Any;
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::records::journal::Entry as JournalEntry;
use crate::types::{
    Agent, Arguments, Caller, Confinement, Contract, Entry, Loaded, Output, Place, Result, ToolContext, ToolRequest,
};

/// A rule of the user's that applies to a call. No script can lift one.
pub enum Restriction {
    /// It needs approval, because of this rule.
    Ask(String),
    /// It must not run, for this reason.
    Deny(String),
}

/// The tools, and what must be known about them together.
#[async_trait]
pub trait Toolbox: Send + Sync {
    /// The tools that an agent gets for one run. Without `wait`, those of servers that are still starting are left out.
    async fn select(&self, agent: &Agent, is_subagent: bool, has_person: bool, wait: bool) -> Loaded<Entry>;

    /// Every tool. With a `name`, only a server that could have that one is started.
    async fn find(&self, name: Option<&str>, wait: bool) -> Loaded<Entry>;

    /// Masks and caps a result. `lines` is the tool's own limit.
    fn fit(&self, outcome: Result<Output>, lines: Option<usize>, context: &ToolContext) -> Result<Output>;

    /// What the model is told of its tools.
    fn describe(&self, tools: &[Entry]) -> Vec<Arc<Contract>> {
        tools.iter().map(|entry| entry.tool.contract().clone()).collect()
    }

    /// Adds what the system prompt should know of the surroundings.
    fn add_prompt_facts(&self, _facts: &mut Value, _tools: &[&str], _: &Place) {}

    /// Puts a call's arguments in the form that the contract names, before any hook or rule sees them.
    fn normalize(&self, _: &Contract, _: &mut Arguments) {}

    fn restriction(&self, _: &Entry, _: &ToolRequest) -> Option<Restriction> {
        None
    }

    /// Fails if no agent may start, as when a rule of the user's cannot be enforced.
    fn check(&self) -> Result<()> {
        Ok(())
    }

    /// Whether the kernel can hold a built-in tool to this.
    fn can_confine(&self, _: &Confinement, _: &Place) -> bool {
        false
    }
}

/// Ends the watch over one call when it is awaited.
pub type Watch = futures::future::BoxFuture<'static, ()>;

/// Works out what one turn changes in the project, and has the caller record that.
#[async_trait]
pub trait Tracker: Any + Send + Sync {
    /// Looks at what a call is about to change. An error keeps the call from running.
    async fn watch(self: Arc<Self>, _: &ToolRequest, _: &ToolContext) -> Result<Option<Watch>>;

    /// The edit under way began from text that the user had not saved. A rewind must give that back.
    fn start_from(&self, path: &Path, unsaved: &[u8]);

    /// Records what the turn's commands have changed.
    async fn finish(self: Arc<Self>, caller: Arc<dyn Caller>);
}

/// A private copy of the project, in which a run can work.
#[async_trait]
pub trait Workplace: Any + Send + Sync {
    /// Where to work, and what ends the processes there. It is `None` if a journal has that work as done.
    fn enter(&self, entry: Option<&mut JournalEntry>) -> Result<Option<(Place, CancellationToken)>>;

    /// Under a journal, the mark of the last work in it.
    fn mark(&self) -> String;

    /// Records an entry as done, with the changes that it left.
    async fn finish(&self, entry: &JournalEntry, value: Value);

    /// Applies a subagent's work if it is whole, as a part of its parent's turn. Gives what the parent is told.
    async fn merge(&self, parent: Arc<dyn Caller>, tracker: Option<Arc<dyn Tracker>>, is_whole: bool) -> String;
}
