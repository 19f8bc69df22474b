//! Finds where things really lie, behind links and git's pointer files.

use std::path::{Component, Path, PathBuf};

use crate::disk;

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

/// What of those folders is git's. A bare repository may hold the work tree itself, which is not.
pub fn git_data(dot_git: &Path) -> Vec<PathBuf> {
    let tree = resolve(dot_git.parent().unwrap_or(dot_git));
    let without_tree = |folder: PathBuf| {
        let real = resolve(&folder);
        if real == tree || !tree.starts_with(&real) {
            return vec![folder];
        }
        let others = disk::entries(&real).into_iter().filter(|entry| !tree.starts_with(entry));
        others.chain(["hooks", "config", "worktrees"].map(|name| real.join(name))).collect()
    };
    git_folders(dot_git).into_iter().flat_map(without_tree).collect()
}

/// The tops of all work trees of the repository at `root`, the main one first, or else `root` alone.
///
/// An archive can hold any `.git`, so a work tree counts only if it and the repository name each other.
pub fn work_trees(root: &Path) -> Vec<PathBuf> {
    let common_of = |top: &Path| git_folders(&top.join(".git")).pop().map(|folder| resolve(&folder));
    let common = common_of(root).unwrap_or_default();
    let linked = disk::entries(&common.join("worktrees"))
        .into_iter()
        .filter_map(|own| Some(resolve(&own.join(disk::read_text(&own.join("gitdir")).ok()?.trim_end()))));
    let named = [common.clone()].into_iter().chain(linked).filter(|it| it.ends_with(".git"));
    let mut tops: Vec<PathBuf> = named.filter_map(|dot_git| Some(dot_git.parent()?.to_owned())).collect();
    tops.retain(|top| common_of(top).as_ref() == Some(&common));
    if tops.iter().any(|top| top == root) { tops } else { vec![root.into()] }
}

/// The path that `named` stands for, if that exists and does not lead out of `folder`.
pub fn inside(folder: &Path, named: &str) -> Option<PathBuf> {
    let parts = Path::new(named).components().filter(|part| *part != Component::CurDir);
    let path: PathBuf = folder.components().chain(parts).collect();
    path.canonicalize().ok()?.starts_with(folder.canonicalize().ok()?).then_some(path)
}

/// The same place below `to` that `path` has below `from`. A path that is not below `from` stays as it is.
pub fn rebase(path: &Path, from: &Path, to: &Path) -> PathBuf {
    path.strip_prefix(from).map_or_else(|_| path.into(), |rest| to.iter().chain(rest).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_resolved_path_is_the_one_that_the_kernel_would_write() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap().join("1/2/3/4/5/6/7/8/9/10/11/12");
        std::fs::create_dir_all(root.join("a/b")).unwrap();
        for (link, target) in
            [("up", ".."), ("a/in", "b"), ("a/b/out", "../.."), ("a/abs", root.to_str().unwrap()), ("gone", "a/new")]
        {
            std::os::unix::fs::symlink(target, root.join(link)).unwrap();
        }
        let parts = ["a", "b", "..", ".", "up", "in", "out", "abs", "gone", "12", "file"];
        let mut written = 0;
        for seed in 0..3000 {
            let mut random = fastrand::Rng::with_seed(seed);
            let path =
                (0..random.usize(1..6)).fold(root.clone(), |path, _| path.join(parts[random.usize(..parts.len())]));
            let predicted = resolve(&path);
            if std::fs::write(&path, "").is_ok() {
                assert_eq!(predicted, path.canonicalize().unwrap(), "{}", path.display());
                std::fs::remove_file(predicted).unwrap();
                written += 1;
            }
        }
        assert!(written > 300);
    }
}
