//! An editor's view of the project's text files, which may hold changes that are not saved yet.
//!
//! It is asked only about a file that has passed our own checks.

use crate::environment::Buffers;
use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use rhagent_core::seen::LARGEST_HASHED;
use rhagent_core::{Error, Result, ToolContext};
use rhagent_workspace::merge_lines;

use crate::Environment;

const MARK: char = '\u{feff}';

/// For each file, the saved text that the editor's buffer is known to have started from.
#[derive(Default)]
struct Bases(Mutex<HashMap<PathBuf, String>>);

impl Environment {
    /// An editor knows nothing of workspaces.
    fn buffers_for(&self, path: &Path, context: &ToolContext) -> Option<&dyn Buffers> {
        self.buffers.as_deref().filter(|it| context.caller.place().copy.is_none() && it.covers(path))
    }

    /// A file with the editor's unsaved changes, if it has any.
    pub(crate) fn unsaved(&self, path: &Path, saved: &[u8], context: &ToolContext) -> Result<Option<Vec<u8>>> {
        let Some((buffers, saved)) = self.buffers_for(path, context).zip(as_text(saved)) else { return Ok(None) };
        let refuse = |why: &dyn std::fmt::Display| Error::failed(format!("cannot read {}: {why}", path.display()));
        let held = buffers.read(path, &|| context.cancel.is_cancelled()).map_err(|error| refuse(&error))?;
        let (Some(mut held), on_disk) = (held.as_deref().map(plain), plain(saved)) else { return Ok(None) };
        // Some editors leave out the last line end.
        if on_disk.ends_with('\n') && (!held.ends_with('\n') || on_disk.strip_suffix('\n') == Some(&held)) {
            held.push('\n');
        }
        let bases = self.memory.get::<Bases>();
        let mut bases = bases.0.lock();
        if held == on_disk || !bases.contains_key(path) {
            bases.insert(path.into(), on_disk.clone());
        }
        // A command may have changed the file since, and not every editor then reads it again.
        let merged = merge_lines(bases[path].as_bytes(), held.as_bytes(), on_disk.as_bytes());
        let merged = merged.and_then(|it| String::from_utf8(it).ok()).ok_or_else(|| {
            refuse(&"it has changed both on disk and in the editor; ask the user to save or reload it there")
        })?;
        let mark = if saved.starts_with(MARK) { &saved[..MARK.len_utf8()] } else { "" };
        let line_end = if saved.contains("\r\n") { "\r\n" } else { "\n" };
        Ok((merged != on_disk).then(|| [mark, &merged.replace('\n', line_end)].concat().into()))
    }

    /// Has the editor write a file. It is `None` if that is not the editor's to do.
    pub(crate) fn write_in_editor(&self, path: &Path, bytes: &[u8], context: &ToolContext) -> Option<io::Result<()>> {
        let (buffers, text) = (self.buffers_for(path, context).filter(|it| it.writes())?, as_text(bytes)?);
        let folder = path.parent().map_or(Ok(()), std::fs::create_dir_all);
        let written = folder.and_then(|()| buffers.write(path, text, &|| context.cancel.is_cancelled()));
        // A write that was cancelled may have been done all the same.
        let written =
            written.or_else(|error| std::fs::read(path).is_ok_and(|now| now == bytes).then_some(()).ok_or(error));
        Some(written.inspect(|()| drop(self.memory.get::<Bases>().0.lock().insert(path.into(), plain(text)))))
    }
}

fn as_text(bytes: &[u8]) -> Option<&str> {
    str::from_utf8(bytes).ok().filter(|text| text.len() as u64 <= LARGEST_HASHED && !text.contains('\0'))
}

/// Editors hand over text without its byte-order mark, and some with other line ends than the file has.
fn plain(text: &str) -> String {
    text.trim_start_matches(MARK).replace("\r\n", "\n")
}
