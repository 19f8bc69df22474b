//! Puts runs in a workspace. A subagent's work in one is merged when it is done, and never lost.

use rhagent_tools::Environment;
use std::any::Any;
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use futures::{FutureExt, TryFutureExt};
use rhagent_core::{
    Agent, Caller, DirectCall, Entry, FunctionTool, JournalEntry, Place, Result, Runtime, ToolSet, Tracker, Workplace,
};
use rhagent_workspace::Leftovers;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::workspace::Workspace;
use crate::parts::Parts;

/// The name under which the policy and the user see a workspace's changes to protected paths.
const APPLY: &str = "apply_workspace";

/// Makes a workspace whose protected paths are approved as a call with these options would be.
pub async fn new_workspace(call: DirectCall, runtime: Arc<Runtime>) -> Result<Workspace> {
    workspace_of(Parts::of(&runtime).toolbox.environment.clone(), call, runtime).await
}

/// The same, of the folder that is the project in `environment`.
pub async fn workspace_of(environment: Arc<Environment>, call: DirectCall, runtime: Arc<Runtime>) -> Result<Workspace> {
    let DirectCall { caller, mut options, events, cancel, .. } = call;
    let journal = options.journal.take().and_then(|it| (it as Arc<dyn Any + Send + Sync>).downcast().ok());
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

    async fn finish(&self, entry: &JournalEntry, value: Value) {
        self.finish(entry, value).await;
    }

    async fn merge(&self, parent: Arc<dyn Caller>, tracker: Option<Arc<dyn Tracker>>, is_whole: bool) -> String {
        let names = |files: &[PathBuf]| rhagent_workspace::names(files, &parent.place().root);
        let why = if is_whole {
            let tracker = tracker.and_then(|it| (it as Arc<dyn Any + Send + Sync>).downcast().ok());
            let caller = parent.clone();
            let applied = self.apply_in_turn(tracker, move |changes| caller.record_changes(changes)).await;
            let warnings: Vec<String> = self.take_warnings().into_iter().filter(|_| applied.is_ok()).collect();
            warnings.iter().for_each(|warning| parent.notice("warning", warning));
            let also: String = warnings.iter().flat_map(|warning| ["; ", warning]).collect();
            match applied {
                Ok(files) if files.is_empty() && also.is_empty() => return "; it changed no file".into(),
                Ok(files) if files.is_empty() => return also,
                Ok(files) => return format!("; its changes are merged into {}{also}", names(&files)),
                Err(error) => error.to_string(),
            }
        } else {
            "nothing was applied".into()
        };
        let changed = self.blocking(|it| {
            let copy = it.copy_for(None)?;
            Ok(copy.changes()?.into_iter().map(|change| change.path).chain(Leftovers::of(&copy)?.paths()).collect())
        });
        let changed: Result<Vec<PathBuf>> = changed.await;
        if !is_whole && changed.as_ref().is_ok_and(Vec::is_empty) {
            return String::new();
        }
        let Ok(folder) = self.keep() else { return format!("; {why}") };
        let (folder, whole) = (folder.display(), folder.parent().unwrap_or(&folder).display());
        parent.notice("warning", &format!("a subagent's work was not merged; it stays until you delete {whole}"));
        format!(
            "; {why}. It changed {}. Its version of the project is in {folder}",
            names(&changed.unwrap_or_default())
        )
    }
}
