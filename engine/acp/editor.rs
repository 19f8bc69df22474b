//! The editor, as one session's scripts and file tools reach it.

use std::io;
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::connection::Connection;
use crate::repl::Editor;
use crate::types::Buffers;

const READ_LIMIT: Duration = Duration::from_secs(10);
/// Some editors ask the user before they write.
const WRITE_LIMIT: Duration = Duration::from_secs(600);

pub struct SessionEditor {
    pub connection: Arc<Connection>,
    /// A new session has its id once its conversation is open.
    pub id: OnceLock<String>,
    pub reads: bool,
    pub writes: bool,
}

impl SessionEditor {
    fn ask(&self, method: &str, mut params: Value, is_cancelled: &dyn Fn() -> bool) -> Result<Value, String> {
        params["sessionId"] = json!(self.id.get());
        self.connection.request(method, params, is_cancelled)
    }

    fn ask_within(
        &self,
        limit: Duration,
        method: &str,
        params: Value,
        is_cancelled: &dyn Fn() -> bool,
    ) -> Result<Value, String> {
        let began = Instant::now();
        self.ask(method, params, &|| is_cancelled() || began.elapsed() > limit)
    }
}

impl Editor for SessionEditor {
    fn update(&self, update: Value) {
        if let Some(id) = self.id.get() {
            self.connection.notify("session/update", json!({ "sessionId": id, "update": update }));
        }
    }

    fn request(&self, method: &str, params: Value, is_cancelled: &dyn Fn() -> bool) -> Option<Value> {
        (!is_cancelled()).then(|| self.ask(method, params, is_cancelled).ok())?
    }
}

impl Buffers for SessionEditor {
    fn read(&self, path: &Path, is_cancelled: &dyn Fn() -> bool) -> Option<String> {
        let params = json!({ "path": path.to_str().filter(|_| self.reads)? });
        self.ask_within(READ_LIMIT, "fs/read_text_file", params, is_cancelled).ok()?["content"]
            .as_str()
            .map(String::from)
    }

    fn writes(&self) -> bool {
        self.writes
    }

    fn write(&self, path: &Path, text: &str, is_cancelled: &dyn Fn() -> bool) -> io::Result<()> {
        let params = json!({ "path": path.to_str().ok_or(io::ErrorKind::InvalidFilename)?, "content": text });
        let written = self.ask_within(WRITE_LIMIT, "fs/write_text_file", params, is_cancelled);
        written.map(drop).map_err(|why| io::Error::other(format!("the editor did not write it: {why}")))
    }
}
