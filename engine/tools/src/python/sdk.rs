//! Puts the embedded Python SDK on disk, so that nothing needs `pip install`.

use std::path::PathBuf;
use std::sync::LazyLock;

use rhagent_config::{Paths, disk};
use rhagent_core::text::sha256;
use rhagent_core::{Error, Result, shipped};

/// Each file's path in the SDK, and its text.
fn files() -> impl Iterator<Item = (&'static str, &'static str)> {
    shipped::names().into_iter().filter_map(|name| Some((name.strip_prefix("std/python/")?, shipped::text(name)?)))
}

/// A hash of the SDK, which names its folder and is part of each cached contract's key.
pub fn version() -> &'static str {
    static VERSION: LazyLock<String> =
        LazyLock::new(|| sha256(files().map(|(_, text)| sha256(text)).collect::<String>()));
    &VERSION[..16]
}

/// The folder that holds `worker.py`, the `rhagent` package and `compat/`.
pub fn unpack_sdk(paths: &Paths) -> Result<PathBuf> {
    let folder = paths.cache.join(format!("sdk-{}", version()));
    let unpack = || -> std::io::Result<()> {
        disk::create_private_dir(&paths.cache)?;
        let draft = tempfile::tempdir_in(&paths.cache)?;
        for (name, text) in files() {
            let target = draft.path().join("python").join(name);
            std::fs::create_dir_all(target.parent().unwrap_or(&target))?;
            std::fs::write(target, text)?;
        }
        // Another process may have got there first, with the same files.
        std::fs::rename(draft.path().join("python"), &folder)
            .or_else(|error| folder.is_dir().then_some(()).ok_or(error))
    };
    if !folder.is_dir() {
        unpack().map_err(|error| Error::failed(format!("cannot unpack the Python SDK: {error}")).in_file(&folder))?;
    }
    Ok(folder)
}

/// Where extensions' dependencies are installed.
pub fn site_folder(paths: &Paths) -> PathBuf {
    paths.state.join("python-packages")
}
