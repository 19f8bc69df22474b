//! Writes a copy's changes as a patch for `git apply`.
//!
//! Git compares two folders that hold only the changed files, with none of the user's or the repository's settings.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Command, Stdio};

use rhagent_config::rebase;
use rhagent_core::text::decode;
use rhagent_core::{Error, Result};

use crate::change::Change;
use crate::copy::WorkingCopy;
use crate::store::LARGE;

pub fn patch(copy: &WorkingCopy, changes: &[Change]) -> Result<String> {
    let (store, folder) = (&copy.store, tempfile::tempdir_in(copy.root.parent().unwrap_or(&copy.root))?);
    for side in ["a", "b"] {
        fs::create_dir(folder.path().join(side))?;
    }
    for Change { path, before, after, .. } in changes {
        for (side, version) in [("a", before), ("b", after)] {
            let Some(version) = version.as_ref().filter(|version| !version.is_folder()) else { continue };
            let name = path.strip_prefix(&store.root).unwrap_or(path).display();
            // A patch with a mask in a key's place would destroy the key.
            let cause = format!("{name} is over 10 MB or holds a key");
            let lost = || Error::failed(format!("no patch can be made that would hold a key or a large file: {cause}"));
            let (bytes, file) = (
                store
                    .contents(version)
                    .ok()
                    .filter(|it| it.len() as u64 <= LARGE && !store.config.keys.is_in(it))
                    .ok_or_else(lost)?,
                rebase(path, &store.root, &folder.path().join(side)),
            );
            file.parent().into_iter().try_for_each(fs::create_dir_all)?;
            if version.is_link() {
                std::os::unix::fs::symlink(std::ffi::OsStr::from_bytes(&bytes), file)?;
            } else {
                fs::write(&file, bytes)?;
                fs::set_permissions(file, PermissionsExt::from_mode(0o600 | (version.mode & 0o100)))?;
            }
        }
    }
    let attributes = folder.path().join("attributes");
    if let Ok(patch) = String::from_utf8(compare(folder.path(), &attributes)?) {
        return Ok(patch);
    }
    // A string cannot hold text that is not UTF-8, so such a patch is made in git's binary form.
    fs::write(&attributes, "* -diff\n")?;
    String::from_utf8(compare(folder.path(), &attributes)?).map_err(Error::failed)
}

fn compare(folder: &Path, attributes: &Path) -> Result<Vec<u8>> {
    let mut git = Command::new("git");
    git.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path))).env("GIT_CONFIG_NOSYSTEM", "1");
    git.env("GIT_CEILING_DIRECTORIES", folder.parent().unwrap_or(folder)).current_dir(folder).stdin(Stdio::null());
    git.arg("-c").arg(format!("core.attributesFile={}", attributes.display()));
    let output = git.args(["diff", "--no-index", "--no-prefix", "--no-renames", "--binary", "a", "b"]).output();
    let output = output.map_err(|error| Error::failed(format!("a patch needs git, which cannot be run: {error}")))?;
    match output.status.code() {
        Some(0 | 1) if output.stderr.is_empty() => Ok(output.stdout),
        _ => Err(Error::failed(format!("git failed: {}", decode(&output.stderr).trim()))),
    }
}
