//! Asks git what only git knows for certain: what it tracks, what a commit holds, and how two changes merge.
//!
//! No call runs a hook or a file-system monitor, since those are the repository's code, and none writes to the repository.

use std::collections::HashSet;
use std::io;
use std::path::Path;
use std::process::Command;

use rhagent_config::disk::{self, Access};
use rhagent_core::text::decode_piece;

/// The commit that a repository's `HEAD` named at one moment.
#[derive(Clone)]
pub struct Head {
    commit: String,
    git_folder: String,
}

impl Head {
    pub fn of(project: &Path) -> io::Result<Self> {
        let ask = |args: &[&str]| git(project, args).map(|it| decode_piece(it.trim_ascii_end()).into());
        Ok(Self {
            commit: ask(&["rev-parse", "--verify", "HEAD"])?,
            git_folder: ask(&["rev-parse", "--path-format=absolute", "--git-common-dir"])?,
        })
    }

    /// Fills an empty folder with a clone that borrows the repository's objects and settings.
    pub(crate) fn check_out(&self, folder: &Path) -> io::Result<()> {
        let Self { commit, git_folder } = self;
        git(folder, &["clone", "--shared", "--no-checkout", "--template=", "--origin=project", git_folder, "."])?;
        git(folder, &["config", "include.path", &format!("{git_folder}/config")])?;
        git(folder, &["checkout", "--force", "--detach", "--no-recurse-submodules", commit]).map(drop)
    }
}

/// Whether a tracked file has changed since `HEAD`, or one of `files` is not tracked.
pub fn has_uncommitted(cwd: &Path, files: &[String]) -> io::Result<bool> {
    let changed = git(cwd, &["--no-optional-locks", "status", "--porcelain", "--untracked-files=no"])?;
    let new = git(cwd, &["ls-files", "-z", "--others", "--exclude-standard"])?;
    let new: HashSet<&[u8]> = new.split(|byte| *byte == 0).collect();
    Ok(!changed.is_empty() || files.iter().any(|file| new.contains(file.as_bytes())))
}

/// The files in a repository's index, in the order of their bytes. With no git there are none.
pub(crate) fn tracked_files(top: &Path) -> Vec<Vec<u8>> {
    let listed = git(top, &["ls-files", "-z"]).unwrap_or_default();
    listed.split(|byte| *byte == 0).filter(|name| !name.is_empty()).map(Vec::from).collect()
}

/// Git's three-way merge of text. A conflict is an error, and of the kind `NotFound` if there is no git.
pub(crate) fn merge_file(base: &[u8], ours: &[u8], theirs: &[u8]) -> io::Result<Vec<u8>> {
    let folder = tempfile::tempdir()?;
    for (name, bytes) in [("base", base), ("ours", ours), ("theirs", theirs)] {
        disk::write_atomic(&folder.path().join(name), bytes, Access::Private)?;
    }
    git(folder.path(), &["merge-file", "--stdout", "ours", "base", "theirs"])
}

fn git(cwd: &Path, args: &[&str]) -> io::Result<Vec<u8>> {
    let mut git = Command::new("git");
    git.args(["-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false"]).args(args).current_dir(cwd);
    // Inside a git hook these would point every call at the user's own files and index.
    git.env_remove("GIT_DIR").env_remove("GIT_WORK_TREE").env_remove("GIT_INDEX_FILE");
    let output = git.output().map_err(|error| io::Error::new(error.kind(), format!("cannot run git: {error}")))?;
    if !output.status.success() {
        return Err(io::Error::other(format!("git failed: {}", decode_piece(&output.stderr).trim())));
    }
    Ok(output.stdout)
}
