//! Holds the store to its bounds: earlier versions stay for 30 days, and up to 512 MB for each project.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use rhagent_config::disk;
use rhagent_sandbox::remove_tree;

use crate::change::Change;
use crate::index::Index;
use crate::store::Store;

const INDEXES: [&str; 2] = ["index", "index-of-copies"];
const DAY: Duration = Duration::from_secs(24 * 60 * 60);
const DAYS_KEPT: u32 = 30;
const MAX_HISTORY: u64 = 512 << 20;
/// How much history may come between two sweeps. Each leaves that much room under the bound.
const SWEEP_AFTER: u64 = 64 << 20;

/// Sweeps once a day, and whenever enough has been added. What has been used `since` then stays, whatever its size.
pub(crate) fn sweep_if_due(store: &Store, changes: &[Change], since: SystemTime) {
    let replaced = changes.iter().filter_map(|change| store.renew(change.before.as_ref()?.sha256.as_ref()?).ok());
    let added = std::mem::take(&mut *store.added.lock()).into_iter().filter_map(|it| Some(it.metadata().ok()?.len()));
    let (mark, tally) = (store.folder.join("swept"), store.folder.join("added"));
    let earlier: u64 = fs::read_to_string(&tally).ok().and_then(|text| text.parse().ok()).unwrap_or_default();
    let unswept = earlier.saturating_add(replaced.chain(added).map(|size| size.max(4096)).sum());
    let is_due = unswept > SWEEP_AFTER || age(&mark).is_none_or(|age| age > DAY);
    let _ = fs::write(tally, if is_due { 0 } else { unswept }.to_string());
    if !is_due {
        return;
    }
    // The listing of what is stored reads the project's name there.
    let _ = fs::write(&mark, store.root.as_os_str().as_bytes());
    let state = &store.config.paths.state;
    let has_expired = |path: &Path| age(&path.join("swept")).or(age(path)).is_some_and(|age| age > DAY * DAYS_KEPT);
    let asides = disk::entries(&state.join("undone")).into_iter().flat_map(|project| disk::entries(&project));
    let turns = disk::entries(&store.folder.join("turns"));
    // A turn that is under way needs this list, to tell others' edits from its commands' work.
    if turns.is_empty() {
        let _ = fs::remove_file(store.folder.join("edits"));
    }
    for old in
        disk::entries(&state.join("snapshots")).into_iter().chain(asides).chain(turns).filter(|it| has_expired(it))
    {
        let _ = remove_stored(&old);
    }
    sweep_objects(store, since);
}

fn sweep_objects(store: &Store, since: SystemTime) {
    let own = INDEXES.map(|name| store.folder.join(name));
    let turns = disk::entries(&store.folder.join("turns"))
        .into_iter()
        .flat_map(|it| ["index", "newer"].map(|name| it.join(name)));
    let copies = disk::entries(&store.config.paths.state.join("workspaces")).into_iter().map(|it| it.join("base"));
    let indexes: Vec<Index> = own.into_iter().chain(turns).chain(copies).map(|file| Index::load(&file)).collect();
    let in_use: std::collections::HashSet<&str> = indexes.iter().flat_map(Index::hashes).collect();
    let describe = |entry: fs::DirEntry| {
        let about = entry.metadata().ok()?;
        Some((about.modified().ok()?, about.len().max(4096), entry.path()))
    };
    let all = fs::read_dir(store.object("")).into_iter().flatten().flatten();
    let past = all.filter(|entry| !in_use.contains(&*entry.file_name().to_string_lossy()));
    let (mut past, mut total): (Vec<_>, u64) = (past.filter_map(describe).collect(), 0);
    past.sort();
    for (used, size, file) in past.into_iter().rev() {
        total += size;
        if used < since && (total > MAX_HISTORY - SWEEP_AFTER || used + DAY * DAYS_KEPT < since) {
            let _ = fs::remove_file(file);
        }
    }
}

/// Removes a folder of the state. Indexes go first, since they vouch for the objects.
pub fn remove_stored(folder: &Path) -> std::io::Result<()> {
    for index in INDEXES {
        let _ = fs::remove_file(folder.join(index));
    }
    remove_tree(folder)
}

fn age(path: &Path) -> Option<Duration> {
    Some(path.metadata().ok()?.modified().ok()?.elapsed().unwrap_or_default())
}
