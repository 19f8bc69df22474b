//! A tool with its origin, as the gate sees it.

use std::sync::Arc;

use super::Tool;
use super::text::matches_pattern;

const BUILT_IN: &str = "built-in";

/// A tool, and where it is from: `built-in`, `program`, `mcp` or a file.
#[derive(Clone)]
pub struct Entry {
    pub tool: Arc<dyn Tool>,
    pub source: String,
}

impl Entry {
    pub fn new(tool: impl Tool + 'static, source: impl ToString) -> Self {
        Self { tool: Arc::new(tool), source: source.to_string() }
    }

    pub fn built_in(tool: impl Tool + 'static) -> Self {
        Self::new(tool, BUILT_IN)
    }

    pub fn name(&self) -> &str {
        &self.tool.contract().name
    }

    pub fn is_built_in(&self) -> bool {
        self.source == BUILT_IN
    }

    /// Built in, or defined by a shipped extension.
    pub fn is_shipped(&self) -> bool {
        self.is_built_in() || self.source.starts_with("builtin/")
    }

    /// Whether `name` is this tool's, as a script or as a model spells it.
    pub fn is_called(&self, name: &str) -> bool {
        self.name() == name || (self.name().contains('.') && self.tool.contract().model_name() == name)
    }

    pub fn fits(&self, pattern: &str) -> bool {
        let contract = self.tool.contract();
        [&contract.name, &contract.model_name()]
            .into_iter()
            .chain(&contract.alias)
            .any(|it| matches_pattern(pattern, it))
    }
}
