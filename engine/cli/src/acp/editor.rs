//! The editor, as one session's scripts and file tools reach it.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use rhagent_config::rebase;
use rhagent_tools::Buffers;
use serde_json::{Value, json};

use super::connection::{Answer, Connection};
use crate::session::{Editor, FrontEnd};

const READ_LIMIT: Duration = Duration::from_secs(10);
/// Some editors ask the user before they write.
const WRITE_LIMIT: Duration = Duration::from_secs(600);

pub struct SessionEditor {
    pub connection: Arc<Connection>,
    /// A new session has its id once its conversation is open.
    pub id: OnceLock<String>,
    /// Its folder as it spells it, and with links resolved.
    pub folder: (PathBuf, PathBuf),
    pub reads: bool,
    pub writes: bool,
}

impl SessionEditor {
    fn ask(&self, method: &str, mut params: Value, is_cancelled: &dyn Fn() -> bool) -> Option<Answer> {
        params["sessionId"] = json!(self.id.get());
        self.connection.request(method, params, is_cancelled)
    }

    /// An editor knows its files only by its own spelling.
    fn spelled(&self, path: &Path) -> String {
        rebase(path, &self.folder.1, &self.folder.0).to_string_lossy().into()
    }

    fn ask_within(
        &self,
        limit: Duration,
        method: &str,
        params: Value,
        is_cancelled: &dyn Fn() -> bool,
    ) -> io::Result<Answer> {
        let began = Instant::now();
        let answer = self.ask(method, params, &|| is_cancelled() || began.elapsed() > limit);
        answer.ok_or_else(|| io::Error::other("the editor did not answer"))
    }
}

impl FrontEnd for SessionEditor {
    fn editor(&self) -> Option<&dyn Editor> {
        Some(self)
    }
}

impl Editor for SessionEditor {
    fn update(&self, update: Value) {
        if let Some(id) = self.id.get() {
            self.connection.notify("session/update", json!({ "sessionId": id, "update": update }));
        }
    }

    fn request(&self, method: &str, params: Value, is_cancelled: &dyn Fn() -> bool) -> Option<Value> {
        (!is_cancelled()).then(|| self.ask(method, params, is_cancelled)?.ok())?
    }
}

impl Buffers for SessionEditor {
    fn covers(&self, path: &Path) -> bool {
        path.starts_with(&self.folder.1) && path.to_str().is_some()
    }

    fn read(&self, path: &Path, is_cancelled: &dyn Fn() -> bool) -> io::Result<Option<String>> {
        if !self.reads {
            return Ok(None);
        }
        let answer =
            self.ask_within(READ_LIMIT, "fs/read_text_file", json!({ "path": self.spelled(path) }), is_cancelled)?;
        Ok(answer.ok().and_then(|it| it["content"].as_str().map(String::from)))
    }

    fn writes(&self) -> bool {
        self.writes
    }

    fn write(&self, path: &Path, text: &str, is_cancelled: &dyn Fn() -> bool) -> io::Result<()> {
        let params = json!({ "path": self.spelled(path), "content": text });
        match self.ask_within(WRITE_LIMIT, "fs/write_text_file", params, is_cancelled)? {
            // avante.nvim gives its failure as the result.
            Err(why) | Ok(Value::String(why)) => Err(io::Error::other(format!("the editor did not write it: {why}"))),
            Ok(_) => Ok(()),
        }
    }
}
