//! `write_file`: a whole file, stored the way that the one it replaces was.

use rhagent_core::Result;
use schemars::JsonSchema;
use serde::Deserialize;

use super::changes::Changes;
use super::text::Text;
use super::tool::Rewrite;

#[derive(Deserialize, JsonSchema)]
pub struct Write {
    path: String,
    content: String,
}

impl Rewrite for Write {
    const NAME: &str = "write_file";
    const DESCRIPTION: &str = "Create a file, with its folders, or replace it whole.";

    fn paths(&self) -> Result<Vec<&str>> {
        Ok(vec![&self.path])
    }

    fn stage(&self, changes: &mut Changes<'_>) -> Result<String> {
        let verb = stage_whole(changes, &self.path, &self.content)?;
        Ok(format!("{verb} {} ({} bytes)", self.path, self.content.len()))
    }
}

/// Gives a file new contents. Returns "Created" or "Replaced".
pub fn stage_whole(changes: &mut Changes<'_>, path: &str, content: &str) -> Result<&'static str> {
    let by_model = changes.context.by_model;
    let file = changes.file(path)?;
    file.check_seen()?;
    let verb = if file.contents().is_some() { "Replaced" } else { "Created" };
    let bytes = match file.contents().and_then(Text::decode) {
        None => content.into(),
        Some(mut text) => {
            // A script may be converting the file on purpose. A model saw replacement characters.
            if by_model {
                text.check_encodable(path, content)?;
            }
            let content = content.strip_prefix('\u{feff}').filter(|_| text.has_mark()).unwrap_or(content);
            text.bytes = if content.contains('\r') { content.into() } else { text.with_newlines(content).into() };
            text.encode()
        }
    };
    changes.set(path, bytes)?;
    Ok(verb)
}
