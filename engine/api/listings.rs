//! Facts about what is loaded and running, as plain data for a front end to show.

use serde_json::{Value, json};

use super::engine::Engine;
use crate::types::Result;

impl Engine {
    pub(crate) async fn list_servers(&self) -> Value {
        json!(self.runtime().toolbox.servers.statuses(false).await)
    }

    pub(crate) fn list_processes(&self) -> Value {
        self.services.processes.list().into()
    }

    pub(crate) fn list_models(&self) -> Value {
        self.runtime().models.names().into()
    }

    /// A model's full `name` and its `context_window`. With no name, it is the default one.
    pub(crate) fn describe_model(&self, name: Option<&str>) -> Result<Value> {
        self.runtime().model(name).map(|model| json!({ "name": model.name, "context_window": model.window() }))
    }
}
