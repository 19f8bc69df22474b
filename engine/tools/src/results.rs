//! Makes any tool's result fit to be read: plain, with keys masked, and within the limits.
//!
//! Text is masked before it is cut, and whatever is cut is saved to a file that the result names.

use rhagent_core::text::cap;
use rhagent_core::{Error, Output, Result, ToolContext};

use crate::excerpt::{Focus, Size, excerpt};
use crate::{Environment, terminal};

/// The most of one result that is saved, or kept in memory while a command runs.
pub const MAX_SAVED: usize = 16 << 20;

impl Environment {
    /// `lines` is the tool's own limit, if it has one. A result that a hook has rewritten passes through again.
    pub fn fit(&self, outcome: Result<Output>, lines: Option<usize>, context: &ToolContext) -> Result<Output> {
        let (keys, usual) = (&self.config.keys, self.result_size());
        let limit = Size { lines: lines.unwrap_or(usual.lines), ..usual };
        let trimmed = |text: &str, is_verbatim: bool| {
            // A page of a file is over the limit only by what a hook has added.
            if is_verbatim || !context.by_model {
                return self.abridge(text, limit, limit, Focus::BothEnds);
            }
            // A model that must go to the saved file anyway has no use for a full page first.
            let shown = Size { bytes: limit.divided_by(4).bytes, ..limit };
            self.abridge(&terminal::plain(text), limit, shown, Focus::BothEnds)
        };
        let mut output = outcome.map_err(|error| Error::new(error.kind(), trimmed(&error.to_string(), false)))?;
        let text = trimmed(&output.text, output.is_verbatim);
        let whole = std::mem::replace(&mut output.text, text);
        // The limits spare a model's context. A script gets all of the value.
        if !context.by_model {
            output.value.get_or_insert(whole.into());
        }
        output.value.iter_mut().for_each(|value| keys.mask_value(value));
        output.diff = output.diff.map(|diff| cap(&keys.mask(&diff), limit.lines, limit.bytes, 0).into());
        Ok(output)
    }

    pub(crate) fn result_size(&self) -> Size {
        let limits = &self.config.settings.limits;
        Size { lines: limits.result_lines.get(), bytes: limits.result_bytes.get() }
    }

    /// `text` with keys masked. If it is over `limit`, it is saved, and an excerpt within `shown` stands for it.
    pub(crate) fn abridge(&self, text: &str, limit: Size, shown: Size, focus: Focus) -> String {
        let text = self.config.keys.mask(text);
        if limit.holds(&text) {
            return text.into();
        }
        // The margin leaves whole what a capture has already bounded and marked.
        let bounded = cap(&text, usize::MAX, MAX_SAVED + 1000, 0);
        let whereabouts = match self.storage.save(&bounded) {
            Ok(file) => format!("search or read {} for the rest", file.display()),
            Err(error) => format!("the rest could not be saved: {error}"),
        };
        excerpt(&bounded, shown, focus, &whereabouts)
    }
}
