//! A subagent's own workspace, so that several can edit side by side. Its work is merged when done, and never lost.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use rhagent_core::Result;

use super::direct::DirectCall;
use super::hooks::Hook;
use super::transcript::Record;
use super::worker::{Shared, Worker};
use super::workspace::Workspace;

const MAX_NAMED: usize = 20;

pub struct OwnWorkspace {
    workspace: Workspace,
    pub shared: Arc<Shared>,
}

impl OwnWorkspace {
    pub async fn new(parent: &Worker) -> Result<Self> {
        let hook_context = parent.hook_context(Hook::Dispatch, parent.id.cancel.clone());
        let call = DirectCall {
            options: hook_context.options,
            events: hook_context.forward,
            cancel: hook_context.cancel,
            ..DirectCall::new(&parent.agent.name)
        };
        let workspace = call.workspace(parent.shared.runtime.clone()).await?;
        workspace.limitation().inspect(|limitation| parent.notice("warning", limitation));
        let copy = workspace.copy_for(None)?;
        Ok(Self { shared: parent.shared.moved_to(copy.place(), copy.ended.clone()), workspace })
    }

    /// Applies the work if it is whole. Gives what the parent is told.
    pub async fn merge(self, parent: &Worker, is_whole: bool) -> String {
        self.shared.delivered().await;
        if self.shared.blocked.load(Relaxed) {
            parent.shared.block();
        }
        let names = |files: &[PathBuf]| {
            let name =
                |file: &PathBuf| file.strip_prefix(&parent.shared.place.root).unwrap_or(file).display().to_string();
            let more = if files.len() > MAX_NAMED { " and more" } else { "" };
            files.iter().take(MAX_NAMED).map(name).collect::<Vec<_>>().join(", ") + more
        };
        let why = if is_whole {
            match self.apply(parent).await {
                Ok(files) if files.is_empty() => return "; it changed no file".into(),
                Ok(files) => return format!("; its changes are merged into {}", names(&files)),
                Err(error) => error.to_string(),
            }
        } else if self.workspace.diff().await.is_ok_and(|patch| patch.is_empty()) {
            return String::new();
        } else {
            "nothing was applied".into()
        };
        let Ok(folder) = self.workspace.keep() else { return format!("; {why}") };
        let changes = self.workspace.copy_for(None).and_then(|copy| Ok(copy.changes()?)).unwrap_or_default();
        let changed = names(&changes.into_iter().map(|change| change.path).collect::<Vec<_>>());
        let (folder, whole) = (folder.display(), folder.parent().unwrap_or(&folder).display());
        parent.notice("warning", &format!("a subagent's work was not merged; it stays until you delete {whole}"));
        format!("; {why}. It changed {changed}. Its version of the project is in {folder}")
    }

    /// As part of the parent's turn, so that a rewind takes it back.
    async fn apply(&self, parent: &Worker) -> Result<Vec<PathBuf>> {
        let (tracker, changes) = (parent.shared.tracker.clone(), Arc::new(Mutex::new(Vec::new())));
        let seen = changes.clone();
        let own = tracker.clone();
        let before = move |files: &[PathBuf]| own.map(|tracker| tracker.before_edit(files));
        let after = move |watch: Option<(Vec<PathBuf>, Vec<_>)>| {
            if let Some(((paths, earlier), tracker)) = watch.zip(tracker) {
                *seen.lock() = [earlier, tracker.after_edit(paths)].concat();
            }
        };
        let applied = self.workspace.apply_watched(before, after).await;
        let changes = std::mem::take(&mut *changes.lock());
        if !changes.is_empty() {
            parent.write(&Record::Changes(changes));
        }
        applied
    }
}
