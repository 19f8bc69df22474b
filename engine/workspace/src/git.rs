//! Asks git about a repository, and checks a commit out elsewhere.
//!
//! No call runs a hook or a file-system monitor, since those are the repository's code, and none writes to the repository.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

/// The commit that a repository's `HEAD` named at one moment.
#[derive(Clone)]
pub struct Head {
    commit: String,
    git_folder: String,
}

impl Head {
    pub fn of(project: &Path) -> io::Result<Self> {
        let ask = |args: &[&str]| git(project, args).map(|it| String::from_utf8_lossy(it.trim_ascii_end()).into());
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
    let new: HashSet<&Path> = paths(&new).collect();
    Ok(!changed.is_empty() || files.iter().any(|file| new.contains(Path::new(file))))
}

/// The files under `folder` that git tracks although a rule ignores them, and the folders above those.
pub(crate) fn tracked_despite_rules(folder: &Path) -> HashSet<PathBuf> {
    let listed = git(folder, &["ls-files", "-z", "--cached", "--ignored", "--exclude-standard"]).unwrap_or_default();
    paths(&listed).flat_map(Path::ancestors).map(PathBuf::from).collect()
}

fn paths(listed: &[u8]) -> impl Iterator<Item = &Path> {
    listed.split(|byte| *byte == 0).map(|name| Path::new(OsStr::from_bytes(name)))
}

fn git(cwd: &Path, args: &[&str]) -> io::Result<Vec<u8>> {
    let mut git = Command::new("git");
    git.args(["-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false"]).args(args).current_dir(cwd);
    // Inside a git hook these would point every call at the user's own files and index.
    git.env_remove("GIT_DIR").env_remove("GIT_WORK_TREE").env_remove("GIT_INDEX_FILE");
    let output = git.output().map_err(|error| io::Error::other(format!("cannot run git: {error}")))?;
    if !output.status.success() {
        return Err(io::Error::other(format!("git failed: {}", String::from_utf8_lossy(&output.stderr).trim())));
    }
    Ok(output.stdout)
}
