//! Lists and removes what grows in the state folder.

use std::fs::{self, File, TryLockError};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rhagent_config::disk;
use rhagent_core::script::{Invocation, Registrar, from_json};
use rhagent_core::text::decode;
use rhagent_core::{CoreConfig, Error, Record};
use rhai::NativeCallContext;
use serde_json::{Value, json};

/// Each kind, its folder, and whether that has a folder for each project.
const KINDS: [(&str, &str, bool); 4] = [
    ("conversation", "conversations", true),
    ("snapshots", "snapshots", false),
    ("undone", "undone", true),
    ("workspace", "workspaces", false),
];
/// A turn that has shown no life for this long is taken to be over.
const LONGEST_PAUSE: Duration = Duration::from_secs(600);

pub fn register(add: &mut Registrar) {
    add.function("stored", |context: NativeCallContext| {
        let config = &Invocation::of(&context)?.library.config;
        Ok(from_json(&all(config).map(|(kind, path)| describe(config, kind, &path)).collect()))
    });
    add.function("remove_stored", |context: NativeCallContext, path: &str| {
        let (config, path) = (Invocation::of(&context)?.library.config.clone(), Path::new(path));
        let is_listed = |(_, folder, is_by_project): &(&str, &str, bool)| {
            path.file_name().is_some()
                && path.ancestors().nth(1 + usize::from(*is_by_project)) == Some(&config.state.join(folder))
        };
        if !KINDS.iter().any(is_listed) || path.iter().any(|part| part == "..") {
            return Err(Error::failed("`stored()` does not list this").in_file(path).into());
        }
        let Ok(lock) = File::open(path) else { return Ok(false) };
        let is_under_way = |turn: &PathBuf| measure(turn).1 < LONGEST_PAUSE;
        if matches!(lock.try_lock(), Err(TryLockError::WouldBlock))
            || disk::entries(&path.join("turns")).iter().any(is_under_way)
        {
            return Ok(false);
        }
        let removed = if path.is_dir() { rhagent_workspace::remove_stored(path) } else { fs::remove_file(path) };
        Ok(removed.map(|()| true).map_err(|error| Error::failed(format!("cannot remove it: {error}")).in_file(path))?)
    });
}

fn all(config: &CoreConfig) -> impl Iterator<Item = (&str, PathBuf)> {
    KINDS.into_iter().flat_map(|(kind, folder, is_by_project)| {
        let found = disk::entries(&config.state.join(folder)).into_iter();
        found
            .flat_map(move |it| if is_by_project { disk::entries(&it) } else { vec![it] })
            .map(move |path| (kind, path))
    })
}

fn describe(config: &CoreConfig, kind: &str, path: &Path) -> Value {
    let named_in = |store: &Path| fs::read(store.join("swept")).ok().map(|name| decode(&name).into_owned());
    let project = || match kind {
        "conversation" => match serde_json::from_str(&BufReader::new(File::open(path).ok()?).lines().next()?.ok()?) {
            Ok(Record::Conversation { project, .. }) => Some(project),
            _ => None,
        },
        "undone" => named_in(&config.state.join("snapshots").join(path.parent()?.file_name()?)),
        _ => named_in(path),
    };
    let (bytes, age) = measure(path);
    json!({ "kind": kind, "project": project(), "path": path.to_string_lossy(), "bytes": bytes, "age_seconds": age.as_secs() })
}

/// The room that it takes, and the time since anything in it was written.
fn measure(path: &Path) -> (u64, Duration) {
    let walk = ignore::WalkBuilder::new(path).standard_filters(false).build();
    let all = walk.flatten().filter_map(|entry| entry.metadata().ok());
    let (bytes, newest) = all.fold((0, SystemTime::UNIX_EPOCH), |(bytes, newest), about| {
        (bytes + about.blocks() * 512, about.modified().map_or(newest, |time| time.max(newest)))
    });
    (bytes, newest.elapsed().unwrap_or_default())
}
