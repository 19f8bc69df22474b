//! A workspace, whose work Python starts as jobs.

use std::sync::{Arc, OnceLock};

use pyo3::prelude::*;
use rhagent_core::{Error, Result};
use rhagent_host::Engine;
use serde_json::{Value, json};

use crate::raised::Raises;

/// It is empty until the job that makes it has ended.
#[pyclass(frozen, module = "rhagent._native")]
#[derive(Clone, Default)]
pub struct Workspace(Arc<OnceLock<rhagent_host::Workspace>>);

#[pymethods]
impl Workspace {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    /// Its folder. With `keep`, that outlives the program.
    fn path(&self, keep: bool) -> Raises<std::path::PathBuf> {
        Ok(if keep { self.made()?.keep()? } else { self.made()?.path()? })
    }

    fn limitation(&self) -> Raises<Option<String>> {
        Ok(self.made()?.limitation())
    }

    fn discard(&self, python: Python<'_>) {
        python.detach(|| self.0.get().map(rhagent_host::Workspace::discard));
    }
}

impl Workspace {
    pub fn made(&self) -> Result<rhagent_host::Workspace> {
        self.0.get().cloned().ok_or_else(|| Error::failed("this workspace was never made"))
    }

    pub async fn perform(self, engine: Engine, action: String, argv: Vec<String>) -> Result<Value> {
        Ok(match &*action {
            "make" => json!(self.0.set(engine.workspace().await?).is_ok()),
            "exec" => json!(self.made()?.exec(&argv).await?),
            "diff" => json!(self.made()?.diff().await?),
            _ => json!(self.made()?.apply().await?),
        })
    }
}
