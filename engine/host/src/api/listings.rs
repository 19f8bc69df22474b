//! Facts about what is loaded and running, as plain data for a front end to show.

use rhagent_core::{Arguments, Output, Result, list_saved};
use serde_json::{Value, json};

use super::engine::Engine;

impl Engine {
    pub async fn list_servers(&self) -> Value {
        json!(self.parts().toolbox.servers.statuses(false).await)
    }

    pub async fn read_prompt(&self, server: &str, name: &str, args: Arguments) -> Result<Value> {
        self.parts().toolbox.servers.named(server)?.prompt(name, args).await.map(as_attachment)
    }

    pub async fn read_resource(&self, server: &str, uri: &str) -> Result<Value> {
        self.parts().toolbox.servers.named(server)?.resource(uri).await.map(as_attachment)
    }

    pub fn list_conversations(&self, most: usize) -> Vec<Value> {
        list_saved(&self.runtime().config, most)
    }

    pub fn list_processes(&self) -> Value {
        self.services.processes.list().into()
    }

    pub fn list_models(&self) -> Value {
        self.parts().models.names().into()
    }

    /// A model's full `name` and its `context_window`. With no name, it is the default one.
    pub fn describe_model(&self, name: Option<&str>) -> Result<Value> {
        self.runtime().model(name).map(|model| json!({ "name": model.name(), "context_window": model.window() }))
    }
}

fn as_attachment(output: Output) -> Value {
    json!({ "text": output.text, "images": output.images })
}
