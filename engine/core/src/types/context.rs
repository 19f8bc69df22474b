//! What a tool may know of the run that calls it.

use super::Background;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use tokio_util::sync::CancellationToken;

use super::{Answer, Arguments, Change, Confinement, Contract, Memory, Output, Question, Result, Stores};

type OutputSink = Arc<dyn Fn(&[u8]) + Send + Sync>;

/// Where a run works.
#[derive(Debug, Clone)]
pub struct Place {
    /// The folder that the file tools may write in, with links resolved.
    pub root: PathBuf,
    /// What relative paths start from.
    pub cwd: PathBuf,
    /// The `WorkingCopy` that `root` is the top of, if it is one. That type lies in a later module.
    pub copy: Option<Arc<dyn std::any::Any + Send + Sync>>,
}

impl Place {
    pub fn new(root: PathBuf, cwd: PathBuf) -> Self {
        Self { root, cwd, copy: None }
    }
}

/// The run that a call belongs to, as a tool may use it.
#[async_trait]
pub trait Caller: Send + Sync {
    fn place(&self) -> &Place;
    fn requester(&self) -> u64;
    fn mode(&self) -> String;
    /// Cancelled when the caller's background processes should end.
    fn ends_processes(&self) -> &CancellationToken;
    /// Whose background processes it may reach. With `None`, everyone's.
    fn owner(&self) -> Option<u64>;
    /// What tools remember for this agent, such as the files it has read. The top agent's lasts for the conversation.
    fn memory(&self) -> &Memory;
    /// What all agents of the conversation share, such as the sandbox's network.
    fn shared_memory(&self) -> &Memory;
    fn background(&self) -> &Arc<Background>;
    /// The same agent with the same tools, for work that outlives its run and ends at `cancel`.
    fn detached(&self, cancel: CancellationToken) -> Arc<dyn Caller>;
    fn stores(&self) -> Stores;
    fn tools(&self) -> Vec<Arc<Contract>>;
    /// Calls one of the caller's own tools, through the gate, on behalf of the call that `context` belongs to.
    async fn call(self: Arc<Self>, name: &str, args: Arguments, context: &ToolContext) -> Result<Output>;
    async fn dispatch(self: Arc<Self>, agent: String, task: String, context: &ToolContext) -> Result<Output>;
    async fn ask(&self, question: Question) -> Answer;
    fn notice(&self, level: &str, text: &str);
    /// Writes down what the turn did to files, so that it can be taken back.
    fn record_changes(&self, changes: Vec<Change>);
    /// The edit under way began from text that was in an editor, and never on the disk.
    fn edited_unsaved(&self, path: &Path, unsaved: &[u8]);
}

/// What a tool may know and do beyond its arguments.
#[derive(Clone)]
pub struct ToolContext {
    pub caller: Arc<dyn Caller>,
    /// The call's id.
    pub id: Arc<str>,
    /// The name of the tool that is called.
    pub tool: String,
    /// The command for which this call was approved. The tool is not asked again when it runs that.
    pub approved_command: Option<String>,
    /// The work goes on without the calls that this makes, so the run is not blocked if nobody approves one.
    pub is_optional: bool,
    /// Cancelled when the call's result is no longer wanted, for work that outlives a dropped future.
    pub cancel: CancellationToken,
    /// What a command must be held to.
    pub confinement: Option<Confinement>,
    /// How many tool calls this one is nested in.
    pub nesting: usize,
    /// A model made the call and will read its text. Otherwise a script or a program did.
    pub by_model: bool,
    /// Takes a running command's output as it comes, for the user to watch.
    pub on_output: OutputSink,
}

impl ToolContext {
    /// The folder that relative paths start from.
    pub fn cwd(&self) -> &Path {
        &self.caller.place().cwd
    }

    /// Calls another of the caller's tools. The call passes the gate like any other.
    pub async fn call(&self, name: &str, args: Arguments) -> Result<Output> {
        self.caller.clone().call(name, args, self).await
    }

    /// Tells the user something, at the level `debug`, `info`, `warning` or `error`.
    pub fn log(&self, level: &str, text: &str) {
        self.caller.notice(level, text);
    }
}
