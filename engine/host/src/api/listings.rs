//! Facts about what is loaded and running, as plain data for a front end to show.

use crate::script::{list_started, stop_started};
use rhagent_core::Conversation;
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

    /// Lets the commands that models are waiting for go on as background processes.
    #[doc(hidden)]
    pub fn send_to_background(&self) {
        self.services.processes.to_background.notify_waiters();
    }

    /// The jobs and processes that scripts have started beside a conversation, and their messages that wait.
    pub fn list_background(&self, conversation: &Conversation) -> Value {
        list_started(&conversation.background)
    }

    /// Stops one of those by its `id`, or all of an extension by its name. Says whether there was any.
    pub fn stop_background(&self, conversation: &Conversation, id: &str) -> bool {
        stop_started(&conversation.background, id)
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
