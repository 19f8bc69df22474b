//! The project's files, as conversations take changes back and as workspaces copy them.

mod isolated;
mod undo;
mod workspace;

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use indexmap::IndexMap;
use rhagent_config::Config;
use rhagent_core::{Change, DirectCall, FileChange, HookContext, Project, Restored, Result, Runtime, Workplace};
use rhagent_workspace::{Exclusive, Store, Tracker};
use serde::Deserialize;
use serde_json::{Value, json};

pub use isolated::new_workspace;
use undo::Edit;
pub use workspace::{Executed, Workspace};

pub struct Files(pub Arc<Config>);

impl Files {
    fn store(&self) -> Store {
        Store::new(self.0.clone(), &self.0.paths.root)
    }
}

#[async_trait]
impl Project for Files {
    fn tracker(&self) -> Arc<dyn rhagent_core::Tracker> {
        Arc::new(Tracker::new(self.store()))
    }

    fn describe_edit(&self, change: FileChange<'_>) -> Value {
        json!(Edit::new(change, &self.0.keys))
    }

    fn undo(&self, edits: &[Value]) -> Result<Vec<PathBuf>> {
        undo::revert(&read(edits))
    }

    fn revert(&self, changes: &[Change], edits: &[Value]) -> Restored {
        let store = self.store();
        let mut restored = Exclusive::take(&store).revert(changes);
        revert_edits(&store, read(edits), &mut restored);
        restored
    }

    fn diff(&self, changes: &[Change]) -> String {
        rhagent_workspace::diff(&self.store(), &self.0.paths.root, changes)
    }

    async fn workspace(&self, runtime: Arc<Runtime>, agent: &str, parent: HookContext) -> Result<Arc<dyn Workplace>> {
        let HookContext { options, forward, cancel, emit, .. } = parent;
        let workspace =
            new_workspace(DirectCall { options, events: forward, cancel, ..DirectCall::new(agent) }, runtime).await?;
        if let Some(text) = workspace.limitation() {
            emit(rhagent_core::EventKind::Notice { level: "warning".into(), text });
        }
        Ok(Arc::new(workspace))
    }
}

fn read(edits: &[Value]) -> Vec<Edit> {
    edits.iter().filter_map(|edit| Edit::deserialize(edit).ok()).collect()
}

/// Takes back the edits of turns that have no snapshot, such as those that the first release stored.
fn revert_edits(store: &Store, edits: Vec<Edit>, restored: &mut Restored) {
    let mut by_file = IndexMap::<PathBuf, Vec<Edit>>::new();
    edits.into_iter().for_each(|edit| by_file.entry(edit.path.clone().into()).or_default().push(edit));
    for (path, edits) in by_file {
        match (store.look(&path, true), undo::revert(&edits), store.look(&path, true)) {
            (_, Err(_), _) => restored.clashes.push(path),
            (Ok(before), _, Ok(after)) => restored.changes.extend(Change::between(path, before, after)),
            _ => restored.changes.push(Change::unknown(&path)),
        }
    }
}
