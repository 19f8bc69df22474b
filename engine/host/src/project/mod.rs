//! The project's files, as conversations take changes back and as workspaces copy them.

mod isolated;
mod stored_edits;
mod workspace;

use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use rhagent_config::Config;
use rhagent_core::{Change, DirectCall, HookContext, Project, Record, Result, Rewound, Runtime, Workplace};
use rhagent_workspace::{Exclusive, Store, Tracker};

pub use isolated::{new_workspace, workspace_of};
pub use workspace::Workspace;

pub struct Files(pub Arc<Config>);

impl Files {
    fn store(&self) -> Store {
        Store::new(self.0.clone(), &self.0.paths.root)
    }
}

#[async_trait]
impl Project for Files {
    fn tracker(&self, file: Option<&Path>, commands: bool) -> Arc<dyn rhagent_core::Tracker> {
        Arc::new(Tracker::new(self.store(), file, commands))
    }

    fn migrate(&self, records: &mut [Record]) {
        stored_edits::migrate(&self.store(), records);
    }

    fn finish_killed(&self, file: &Path, record: &dyn Fn(Vec<Change>)) {
        Tracker::new(self.store(), Some(file), true).finish_killed(record);
    }

    fn revert(&self, changes: &[Change], is_all_or_none: bool) -> Rewound {
        Exclusive::take(&self.store()).revert(changes, is_all_or_none)
    }

    fn diff(&self, changes: &[Change]) -> String {
        self.0.keys.mask(&rhagent_workspace::diff(&self.store(), &self.0.paths.root, changes)).into()
    }

    async fn workspace(&self, runtime: Arc<Runtime>, agent: &str, parent: HookContext) -> Result<Arc<dyn Workplace>> {
        let HookContext { options, forward, cancel, emit, .. } = parent;
        let workspace =
            new_workspace(DirectCall { options, events: forward, cancel, ..DirectCall::new(agent) }, runtime).await?;
        for text in workspace.limitation().into_iter().chain(workspace.take_warnings()) {
            emit(rhagent_core::EventKind::Notice { level: "warning".into(), text });
        }
        Ok(Arc::new(workspace))
    }
}
