//! A conversation's methods that need no job, since they do not wait.

use pyo3::prelude::*;
use serde_json::{Value, json};

use crate::mailbox::read;
use crate::raised::Raises;

#[pyclass(frozen, module = "rhagent._native")]
pub struct Conversation(pub rhagent_core::Conversation);

#[pymethods]
impl Conversation {
    fn id(&self) -> Option<String> {
        self.0.id()
    }

    fn messages(&self) -> Raises<String> {
        Ok(json!(self.0.messages()?).to_string())
    }

    /// Its `mode`, `model`, `usage` and `cost`.
    fn facts(&self) -> String {
        json!({ "mode": self.0.mode(), "model": self.0.model(), "usage": self.0.usage(), "cost": self.0.cost() })
            .to_string()
    }

    fn set_mode(&self, name: &str) -> Raises<()> {
        Ok(self.0.set_mode(name)?)
    }

    fn set_model(&self, name: Option<&str>) {
        self.0.set_model(name);
    }

    fn steer(&self, message: &str) -> bool {
        self.0.steer(message)
    }

    fn answer(&self, request: &str, answer: &[u8]) -> Raises<bool> {
        Ok(self.0.answer(request, read::<Value>(answer)?))
    }

    fn interrupt(&self) {
        self.0.interrupt();
    }

    fn undo(&self, python: Python<'_>) -> Raises<String> {
        let undone = python.detach(|| self.0.undo())?;
        let files: Vec<_> = undone.files.iter().map(|file| file.to_string_lossy()).collect();
        Ok(json!({ "prompt": undone.prompt, "files": files }).to_string())
    }

    fn prompts(&self) -> Raises<Vec<String>> {
        Ok(self.0.prompts()?)
    }

    fn rewind(&self, python: Python<'_>, turns: usize, what: &str) -> Raises<String> {
        Ok(python.detach(|| self.0.rewind(turns, what.parse()?))?.to_json().to_string())
    }

    fn redo(&self, python: Python<'_>) -> Raises<String> {
        Ok(python.detach(|| self.0.redo())?.to_json().to_string())
    }

    #[pyo3(signature = (turns))]
    fn diff(&self, python: Python<'_>, turns: Option<usize>) -> Raises<String> {
        Ok(python.detach(|| self.0.diff(turns))?)
    }

    fn fork(&self, python: Python<'_>) -> Raises<Self> {
        Ok(python.detach(|| self.0.fork().map(Self))?)
    }
}
