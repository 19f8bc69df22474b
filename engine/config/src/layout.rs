//! Notices what lies in a home under a name that is never read, since a misplaced policy would be silently off.

use std::path::Path;

use rhagent_core::{Error, Problem};

use crate::{NAMES, disk};

const FOLDERS: [&str; 6] = ["agents", "skills", "tools", "extensions", "scripts", "themes"];
const FILES: [&str; 3] = ["config.toml", "secrets.toml", "brand.toml"];

pub fn problems(home: &Path) -> Vec<Problem> {
    let scripts: Vec<&str> = rhagent_core::shipped::names()
        .into_iter()
        .filter(|name| name.ends_with(".rhai") && !name.contains('/'))
        .collect();
    let mut problems = Vec::new();
    for entry in disk::entries(home) {
        let name = entry.file_name().unwrap_or_default().to_string_lossy();
        if scripts.contains(&&*name) {
            problems.push(unread(&entry, format!("move it to scripts/{name}")));
        } else if name == "scripts" {
            problems.extend(disk::entries(&entry).iter().filter_map(|file| misnamed(file, &scripts)));
        }
        problems.extend(misnamed(&entry, if name.contains('.') { &FILES } else { &FOLDERS }));
    }
    problems
}

/// A warning if VisvoAI CLI's definitions lie beside `folder`, which keeps them from being read.
pub fn shadowed_visvoai_folder(folder: &Path) -> Option<Problem> {
    let ours = [&NAMES.home_folder, &NAMES.project_folder].into_iter().find(|name| folder.ends_with(name))?;
    let theirs = Some(folder.with_file_name(".visvoai")).filter(|it| it.is_dir())?;
    let is_unread = |name: &&str| !disk::entries(&theirs.join(name)).is_empty() && !folder.join(name).exists();
    let name = FOLDERS.into_iter().find(is_unread)?;
    let unread = Error::config(format!("it is not read, since {ours} exists beside it")).in_file(&theirs);
    Some(unread.help(format!("move {name}/ and whatever else you need to {ours}")).warning())
}

/// A warning if `entry` nearly has one of the `known` names, and nothing beside it has that name.
fn misnamed(entry: &Path, known: &[&str]) -> Option<Problem> {
    let name = entry.file_name()?.to_str()?;
    if known.contains(&name) {
        return None;
    }
    let stem = |name: &str| name.split('.').next().unwrap_or_default().to_lowercase().replace("ies", "y");
    let is_near = |meant: &&&str| strsim::damerau_levenshtein(&stem(name), &stem(meant)) <= 1;
    let meant = known.iter().find(is_near).filter(|meant| !entry.with_file_name(meant).exists())?;
    let is_a_sample = [".example", ".sample", ".bak", ".off", ".disabled"].iter().any(|mark| name.contains(mark));
    (!is_a_sample).then(|| unread(entry, format!("did you mean `{meant}`?")))
}

fn unread(entry: &Path, remedy: String) -> Problem {
    Error::config("it has no effect under this name").in_file(entry).help(remedy).warning()
}
