//! What the host has loaded beside the core.

use std::sync::Arc;

use rhagent_config::Config;
use rhagent_core::Runtime;
use rhagent_providers::Models;

use crate::catalog::Catalog;
use crate::toolbox::Toolbox;

/// As of one moment, like the [`Runtime`] that holds it.
pub struct Parts {
    pub config: Arc<Config>,
    pub catalog: Arc<Catalog>,
    pub models: Arc<Models>,
    pub toolbox: Arc<Toolbox>,
}

impl Parts {
    pub fn of(runtime: &Runtime) -> Arc<Self> {
        runtime.parts.clone().downcast().unwrap_or_else(|_| unreachable!("the host made this runtime"))
    }
}
