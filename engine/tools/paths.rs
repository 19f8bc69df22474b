//! Turns the paths that a model gives into the files that they mean.

use std::path::{Component, Path, PathBuf};

use crate::config::expand_path;
use crate::snapshot::WorkingCopy;
use crate::types::{Error, Output, Place, Result};

/// The working directory, or the project's top if that has been moved or removed.
pub fn working_directory(place: &Place) -> &Path {
    if place.cwd == place.root || place.cwd.is_dir() { &place.cwd } else { &place.root }
}

/// Says so if a call did not start from the usual working directory.
pub fn note_directory(output: &mut Output, place: &Place, used: &Path) {
    if used != place.cwd {
        output.note(&format!("{} is gone, so the working directory is now {}", place.cwd.display(), used.display()));
    }
}

pub fn absolute(place: &Place, path: &str) -> PathBuf {
    let Some(copy) = WorkingCopy::of(place) else { return expand_path(path, working_directory(place)) };
    // A path that leaves the project means what it does to a command.
    let shown = expand_path(path, &copy.shown(working_directory(place)));
    copy.real(&if path.contains("..") { without_dots(&shown) } else { shown })
}

fn without_dots(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut plain, part| {
        if part == Component::ParentDir {
            _ = plain.pop()
        } else {
            plain.push(part)
        }
        plain
    })
}

/// `path` with every link followed, although its end need not exist.
pub fn resolve(path: &Path) -> Result<PathBuf> {
    const MOST_LINKS: usize = 40;
    let (mut real, mut links) = (PathBuf::new(), 0);
    let mut rest = path.to_owned();
    loop {
        let mut parts = rest.components();
        let Some(part) = parts.next() else { return Ok(real) };
        let mut after = parts.as_path().to_owned();
        match part {
            Component::CurDir => {}
            Component::ParentDir => drop(real.pop()),
            _ => real.push(part),
        }
        if let Ok(target) = real.read_link() {
            links += 1;
            if links > MOST_LINKS {
                return Err(Error::failed(format!("{} is a loop of links", path.display())));
            }
            real.pop();
            after = target.join(after);
        }
        rest = after;
    }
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
            let predicted = resolve(&path).unwrap();
            if std::fs::write(&path, "").is_ok() {
                assert_eq!(predicted, path.canonicalize().unwrap(), "{}", path.display());
                std::fs::remove_file(predicted).unwrap();
                written += 1;
            }
        }
        assert!(written > 300);
    }
}
