//! A tool with its origin, as the gate sees it.

use std::path::PathBuf;
use std::sync::Arc;

use crate::types::text::matches_pattern;
use crate::types::{Arguments, Result, Tool, ToolContext};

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

    /// Whether `name` is this tool's, as a script or as a model spells it.
    pub fn is_called(&self, name: &str) -> bool {
        self.name() == name || (self.name().contains('.') && self.tool.contract().model_name() == name)
    }

    /// Puts a call's arguments in the form that the contract names, before any hook or the policy sees them.
    pub fn normalize(&self, _args: &mut Arguments) {}

    /// For a call that changes several files, each change as a file tool's call. The policy judges those in its place.
    pub fn parts(&self, _args: &Arguments, _context: &ToolContext) -> Result<Vec<Part>> {
        Ok(Vec::new())
    }

    pub fn fits(&self, pattern: &str) -> bool {
        matches_pattern(pattern, self.name()) || matches_pattern(pattern, &self.tool.contract().model_name())
    }
}

/// One file's share of a call.
pub struct Part {
    pub tool: &'static str,
    pub args: Arguments,
    /// The file, with links resolved.
    pub path: PathBuf,
}
