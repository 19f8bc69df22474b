//! Turns the `edit` records that 0.1 and 0.2 stored into changes, and puts the old contents that they hold in the store.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use rhagent_core::{Cause, Change, Record, Version};
use rhagent_workspace::Store;
use serde::Deserialize;

const REGULAR_FILE: u32 = 0o100_000;

#[derive(Deserialize)]
struct Edit {
    path: PathBuf,
    /// `None` for a file that did not exist.
    before_sha256: Option<String>,
    /// Empty for a file that was removed.
    after_sha256: String,
    /// The old bytes in Base64, less what `unchanged` covers.
    before: Option<String>,
    /// How many bytes at the start and at the end were the same afterwards.
    unchanged: Option<(usize, usize)>,
    /// The permissions of a file that was removed.
    mode: Option<u32>,
}

/// It goes from the newest to the oldest, since an edit may hold only how it differs from what came after.
pub fn migrate(store: &Store, records: &mut [Record]) {
    let mut modes = HashMap::new();
    for at in (0..records.len()).rev() {
        let Record::Edit(stored) = &records[at] else { continue };
        let Ok(edit) = Edit::deserialize(stored) else { continue };
        let on_disk = || edit.path.metadata().map_or(REGULAR_FILE | 0o644, |about| about.mode());
        let mode = modes.entry(edit.path.clone()).or_insert_with(on_disk);
        *mode = edit.mode.map_or(*mode, |permissions| REGULAR_FILE | permissions);
        let version = |hash: &String| Version::new(*mode, hash.clone());
        let after = (!edit.after_sha256.is_empty()).then(|| version(&edit.after_sha256));
        if let Some(old) = edit.old_contents(store, after.as_ref()) {
            let _ = store.version_of(&old, *mode, true);
        }
        let change =
            Change { path: edit.path, before: edit.before_sha256.as_ref().map(version), after, cause: Cause::Edit };

        // 0.2 recorded each edit a second time, with no versions if the file was large or held a key.
        let turn = records[at + 1..].iter_mut().take_while(|record| !matches!(record, Record::Turn { .. }));
        let later = turn.filter_map(|record| if let Record::Changes(all) = record { Some(all) } else { None });
        let unrecorded = match later.flatten().find(|it| it.path == change.path).filter(|it| it.cause != Cause::Edit) {
            Some(twin) => {
                twin.cause = Cause::Edit;
                if twin.before.iter().chain(&twin.after).any(Version::is_left_out) {
                    *twin = change;
                }
                Vec::new()
            }
            None => vec![change],
        };
        records[at] = Record::Changes(unrecorded);
    }
}

impl Edit {
    fn old_contents(&self, store: &Store, after: Option<&Version>) -> Option<Vec<u8>> {
        let replaced = BASE64_STANDARD.decode(self.before.as_ref()?).ok()?;
        let Some((start, end)) = self.unchanged else { return Some(replaced) };
        let after =
            store.contents(after?).ok().or_else(|| store.contents(&store.look(&self.path, true).ok()??).ok())?;
        Some([after.get(..start)?, &replaced, &after[after.len().checked_sub(end)?..]].concat())
    }
}
