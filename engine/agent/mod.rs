//! The loop, the gate, dispatch and transcripts. Nothing here knows Rhai or terminals.

mod compact;
mod conversation;
mod direct;
mod dispatch;
mod gate;
mod history;
mod options;
mod run;
mod schema;
mod transcript;
mod turns;
mod undo;
mod worker;

use std::sync::Arc;

use parking_lot::RwLock;

pub(crate) use conversation::{Chat, start};
pub(crate) use direct::DirectCall;
pub(crate) use dispatch::{tool as run_agent_tool, tool_for as run_agent_tool_for};
pub use options::RunOptions;
pub(crate) use options::{Budget, MAIN};
pub use run::Run;
pub(crate) use transcript::list_saved;

use crate::catalog::Catalog;
use crate::config::Config;
use crate::model::Models;
use crate::tools::Toolbox;
use crate::types::{Mode, Policy, User};

/// Everything that was loaded, as of one moment. A run keeps the one it began with, so a reload never reaches it.
pub(crate) struct Runtime {
    pub config: Arc<Config>,
    pub catalog: Arc<Catalog>,
    pub models: Models,
    pub toolbox: Toolbox,
    pub policy: Arc<dyn Policy>,
    pub controls: Arc<RwLock<Controls>>,
}

/// What the user may change at any time, over the settings. It outlives reloads.
#[derive(Clone, Default)]
pub(crate) struct Controls {
    pub mode: Option<Mode>,
    pub model: Option<String>,
    pub effort: Option<String>,
    pub user: Option<Arc<dyn User>>,
    /// Begin runs without the servers that are still starting.
    pub skips_slow_servers: bool,
}

impl Runtime {
    pub fn mode(&self) -> Mode {
        self.controls.read().mode.unwrap_or(self.config.settings.permissions.mode)
    }

    /// The model called `name`, or the one that the user has chosen.
    pub fn model(&self, name: Option<&str>) -> crate::types::Result<Arc<crate::model::ResolvedModel>> {
        let chosen = self.controls.read().model.clone();
        self.models.choose(name.or(chosen.as_deref()))
    }
}
