//! Turns the paths that a model gives into the files that they mean.

use std::path::{Component, Path, PathBuf};

use rhagent_config::{expand_path, resolve};
use rhagent_core::{Arguments, Effects, Error, Output, Place, Result};
use rhagent_workspace::WorkingCopy;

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

/// The file that writing to `path` would change. It need not exist.
pub fn target_of(path: &Path) -> Result<PathBuf> {
    let real = resolve(path);
    // A link is left only if the way was given up.
    match real.ancestors().any(Path::is_symlink) {
        true => Err(Error::failed(format!("{} is a loop of links", path.display()))),
        false => Ok(real),
    }
}

/// The effects of a tool that reads the file or folder that its `path` names.
pub fn reading(args: &Arguments) -> Effects {
    Effects { reads: Effects::argument(args, "path").or(Some(".".into())), ..Effects::default() }
}
