//! Puts runs in a workspace. A subagent's work in one is merged when it is done, and never lost.

use std::any::Any;
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use futures::{FutureExt, TryFutureExt};
use parking_lot::Mutex;
use rhagent_core::{
    Agent, Caller, Change, DirectCall, Entry, FunctionTool, JournalEntry, Place, Result, Runtime, ToolSet, Tracker,
    Workplace,
};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::workspace::Workspace;
use crate::parts::Parts;

const MAX_NAMED: usize = 20;
/// The name under which the policy and the user see a workspace's changes to protected paths.
const APPLY: &str = "apply_workspace";

/// Makes a workspace whose protected paths are approved as a call with these options would be.
pub async fn new_workspace(call: DirectCall, runtime: Arc<Runtime>) -> Result<Workspace> {
    let DirectCall { caller, mut options, events, cancel, .. } = call;
    let (journal, environment) = (options.journal.take(), Parts::of(&runtime).toolbox.environment.clone());
    let approve = move |paths: Vec<String>| {
        #[derive(serde::Deserialize, schemars::JsonSchema)]
        struct Args {
            #[serde(rename = "protected_paths")]
            _paths: Vec<String>,
        }
        let ask = FunctionTool::new(APPLY, "Apply changes to protected paths.", async |_: Args| Ok("approved"));
        let (options, events, cancel) = (options.clone(), events.clone(), cancel.clone());
        let (call, agent) = (
            DirectCall { options, events, cancel, ..DirectCall::new(&caller) },
            Agent::new(&caller, "").tools(ToolSet::Full),
        );
        let args = [("protected_paths".into(), paths.into())].into_iter().collect();
        call.run_among(vec![Entry::built_in(ask)], agent.into(), runtime.clone(), APPLY, args).map_ok(drop).boxed()
    };
    Workspace::new(environment, Arc::new(approve), journal).await
}

#[async_trait]
impl Workplace for Workspace {
    fn enter(&self, entry: Option<&mut JournalEntry>) -> Result<Option<(Place, CancellationToken)>> {
        let copy = entry.map_or_else(|| self.copy_for(None).map(Some), |entry| self.begin(entry))?;
        Ok(copy.map(|copy| (copy.place(), copy.ended.clone())))
    }

    fn mark(&self) -> String {
        self.mark()
    }

    fn set_mark(&self, mark: String) {
        self.set_mark(mark);
    }

    async fn finish(&self, entry: &JournalEntry, value: Value) {
        self.finish(entry, value).await;
    }

    async fn merge(&self, parent: &dyn Caller, tracker: Option<Arc<dyn Tracker>>, is_whole: bool) -> String {
        let names = |files: &[PathBuf]| {
            let name = |file: &PathBuf| file.strip_prefix(&parent.place().root).unwrap_or(file).display().to_string();
            let more = if files.len() > MAX_NAMED { " and more" } else { "" };
            files.iter().take(MAX_NAMED).map(name).collect::<Vec<_>>().join(", ") + more
        };
        let why = if is_whole {
            let (applied, changes) = self.apply_tracked(tracker).await;
            parent.record_changes(changes);
            match applied {
                Ok(files) if files.is_empty() => return "; it changed no file".into(),
                Ok(files) => return format!("; its changes are merged into {}", names(&files)),
                Err(error) => error.to_string(),
            }
        } else if self.diff().await.is_ok_and(|patch| patch.is_empty()) {
            return String::new();
        } else {
            "nothing was applied".into()
        };
        let Ok(folder) = self.keep() else { return format!("; {why}") };
        let changes = self.copy_for(None).and_then(|copy| Ok(copy.changes()?)).unwrap_or_default();
        let changed = names(&changes.into_iter().map(|change| change.path).collect::<Vec<_>>());
        let (folder, whole) = (folder.display(), folder.parent().unwrap_or(&folder).display());
        parent.notice("warning", &format!("a subagent's work was not merged; it stays until you delete {whole}"));
        format!("; {why}. It changed {changed}. Its version of the project is in {folder}")
    }
}

impl Workspace {
    /// Also gives the changes by which a rewind takes it back.
    async fn apply_tracked(&self, tracker: Option<Arc<dyn Tracker>>) -> (Result<Vec<PathBuf>>, Vec<Change>) {
        let tracker =
            tracker.and_then(|it| (it as Arc<dyn Any + Send + Sync>).downcast::<rhagent_workspace::Tracker>().ok());
        let changes = Arc::new(Mutex::new(Vec::new()));
        let seen = changes.clone();
        let own = tracker.clone();
        let before = move |files: &[PathBuf]| own.map(|tracker| tracker.before_edit(files));
        let after = move |watch: Option<(Vec<PathBuf>, Vec<_>)>| {
            if let Some(((paths, earlier), tracker)) = watch.zip(tracker) {
                *seen.lock() = [earlier, tracker.after_edit(paths)].concat();
            }
        };
        let applied = self.apply_watched(before, after).await;
        (applied, std::mem::take(&mut *changes.lock()))
    }
}
