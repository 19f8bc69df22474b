//! Makes any tool's result fit to be read: keys masked, and size within the limits.

use super::Environment;
use crate::types::text::cap;
use crate::types::{Error, Output, Result, ToolContext};

impl Environment {
    /// `lines` is the tool's own limit, if it has one. A result that a hook has rewritten passes through again.
    pub fn fit(&self, outcome: Result<Output>, lines: Option<usize>, context: &ToolContext) -> Result<Output> {
        let config = &self.config;
        let (keys, limits) = (&config.keys, &config.settings.limits);
        let lines = lines.unwrap_or(limits.result_lines.get());
        let trimmed =
            |text: &str, dropped| cap(&keys.mask(text), lines, limits.result_bytes.get(), dropped).into_owned();
        let mut output = outcome.map_err(|error| Error::new(error.kind(), trimmed(&error.to_string(), 0)))?;
        let shown = trimmed(&output.text, std::mem::take(&mut output.dropped));
        let whole = std::mem::replace(&mut output.text, shown);
        // The cap spares a model's context. A script gets all of the value.
        if !context.by_model {
            output.value.get_or_insert(whole.into());
        }
        output.value.iter_mut().for_each(|value| keys.mask_value(value));
        output.diff = output.diff.map(|diff| trimmed(&diff, 0));
        Ok(output)
    }
}
