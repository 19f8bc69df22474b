//! Finds where things really lie, behind links and git's pointer files.

use std::path::{Component, Path, PathBuf};

use super::disk;

/// Like `canonicalize`, but goes on through dangling links and missing folders.
pub fn resolve(path: &Path) -> PathBuf {
    follow(path, &mut 40, &mut |_| {})
}

/// Every folder and link that the kernel passes on its way to `path`, and the end.
pub fn trail(path: &Path) -> Vec<PathBuf> {
    let mut steps = Vec::new();
    follow(path, &mut 40, &mut |step| steps.push(step.to_owned()));
    steps
}

fn follow(path: &Path, links_left: &mut u32, visit: &mut dyn FnMut(&Path)) -> PathBuf {
    let mut real = PathBuf::new();
    for part in path.components() {
        if part == Component::ParentDir {
            real.pop();
            continue;
        }
        real.push(part);
        visit(&real);
        if *links_left > 0
            && let Ok(target) = real.read_link()
        {
            *links_left -= 1;
            real.pop();
            real = follow(&real.join(target), links_left, visit);
        }
    }
    real
}

/// The folders that a `.git` stands for: itself, or those that it names if it is a worktree's or a submodule's.
pub fn git_folders(dot_git: &Path) -> Vec<PathBuf> {
    let named = |file: &Path, prefix: &str| {
        let text = String::from_utf8(disk::read_bytes(file, 8192).ok()?).ok()?;
        Some(file.parent()?.join(text.strip_prefix(prefix)?.trim_end_matches(['\r', '\n'])))
    };
    let own = named(dot_git, "gitdir: ").unwrap_or_else(|| dot_git.into());
    let common = named(&own.join("commondir"), "");
    [own].into_iter().chain(common).collect()
}

/// The same place below `to` that `path` has below `from`. A path that is not below `from` stays as it is.
pub fn rebase(path: &Path, from: &Path, to: &Path) -> PathBuf {
    path.strip_prefix(from).map_or_else(|_| path.into(), |rest| to.iter().chain(rest).collect())
}
