//! An editor's view of the project's text files, which may hold changes that are not saved yet.
//!
//! It is asked only about a file that has passed our own checks.

use std::io;
use std::path::Path;

use super::Environment;
use super::seen::LARGEST_HASHED;
use crate::types::{Buffers, ToolContext};

impl Environment {
    /// Editors serve only their own project, and know nothing of workspaces.
    fn buffers_for(&self, path: &Path, context: &ToolContext) -> Option<&dyn Buffers> {
        self.buffers
            .as_deref()
            .filter(|_| context.caller.place().copy.is_none() && path.starts_with(&self.config.paths.root))
    }

    /// What the editor holds of a file, if that is not what is `saved`.
    pub(super) fn unsaved(&self, path: &Path, saved: &[u8], context: &ToolContext) -> Option<Vec<u8>> {
        let (buffers, saved) = (self.buffers_for(path, context)?, as_text(saved)?);
        let held = buffers.read(path, &|| context.cancel.is_cancelled())?;
        // Editors hand over text without its byte-order mark, and some with other line ends than the file has.
        let plain = |text: &str| text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        let (mark, held) = (if saved.starts_with('\u{feff}') { "\u{feff}" } else { "" }, plain(&held));
        let in_its_form = || if saved.contains("\r\n") { held.replace('\n', "\r\n") } else { held.clone() };
        (held != plain(saved)).then(|| [mark, &in_its_form()].concat().into())
    }

    /// Has the editor write a file. It is `None` if that is not the editor's to do.
    pub(super) fn write_in_editor(&self, path: &Path, bytes: &[u8], context: &ToolContext) -> Option<io::Result<()>> {
        let (buffers, text) = (self.buffers_for(path, context).filter(|it| it.writes())?, as_text(bytes)?);
        let folder = path.parent().map_or(Ok(()), std::fs::create_dir_all);
        Some(folder.and_then(|()| buffers.write(path, text, &|| context.cancel.is_cancelled())))
    }
}

fn as_text(bytes: &[u8]) -> Option<&str> {
    str::from_utf8(bytes).ok().filter(|text| text.len() as u64 <= LARGEST_HASHED && !text.contains('\0'))
}
