//! The files that an editor has open.

use std::io;
use std::path::Path;

/// Each call blocks until the editor answers, or `is_cancelled` says that nobody waits any more.
pub trait Buffers: Send + Sync {
    /// Whether a file is in the editor's folder.
    fn covers(&self, path: &Path) -> bool;
    /// A file's text, with any unsaved changes. With `None`, the disk's serves.
    fn read(&self, path: &Path, is_cancelled: &dyn Fn() -> bool) -> io::Result<Option<String>>;
    /// Whether the editor wants to do the writing.
    fn writes(&self) -> bool;
    fn write(&self, path: &Path, text: &str, is_cancelled: &dyn Fn() -> bool) -> io::Result<()>;
}
