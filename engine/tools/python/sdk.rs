//! Puts the embedded Python SDK on disk, so that nothing needs `pip install`.

use std::path::PathBuf;
use std::sync::LazyLock;

use include_dir::{Dir, File};

use crate::config::{Paths, STDLIB, disk};
use crate::types::text::sha256;
use crate::types::{Error, Result};

fn files() -> Vec<&'static File<'static>> {
    fn below(folder: &'static Dir) -> Vec<&'static File<'static>> {
        folder.files().chain(folder.dirs().flat_map(below)).collect()
    }
    let all = STDLIB.get_dir("python").map(below).unwrap_or_default();
    all.into_iter().filter(|file| file.path().extension().is_some_and(|it| it == "py" || it == "typed")).collect()
}

/// A hash of the SDK, which names its folder and is part of each cached contract's key.
pub fn version() -> &'static str {
    static VERSION: LazyLock<String> =
        LazyLock::new(|| sha256(files().iter().map(|it| sha256(it.contents())).collect::<String>()));
    &VERSION[..16]
}

/// The folder that holds `worker.py`, the `rhagent` package and `compat/`.
pub fn unpack_sdk(paths: &Paths) -> Result<PathBuf> {
    let folder = paths.cache.join(format!("sdk-{}", version()));
    let unpack = || -> std::io::Result<()> {
        disk::create_private_dir(&paths.cache)?;
        let draft = tempfile::tempdir_in(&paths.cache)?;
        for file in files() {
            let target = draft.path().join(file.path());
            std::fs::create_dir_all(target.parent().unwrap_or(&target))?;
            std::fs::write(target, file.contents())?;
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
