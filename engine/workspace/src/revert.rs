//! Works out how to take changes back. What may be someone else's work, or the only copy of something, stays.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use rhagent_core::Rewound;

use crate::change::{Cause, Change, Version, by_path, repository_of};
use crate::write::Writer;

/// The changes that take `changes` back, in order of path. What they cannot is noted in `report`.
pub(crate) fn plan_revert(writer: &Writer, changes: &[Change], report: &mut Rewound) -> Vec<Change> {
    let (store, mut planned) = (writer.store, Vec::new());
    // What a command has removed and cannot be given back may live on in a file that it made, as after `gzip`.
    let (mut homeless, mut has_loss) = (HashSet::new(), false);
    for (path, changes) in by_path(changes) {
        let versions = || changes.iter().flat_map(|it| it.before.iter().chain(&it.after));
        let (first, last) = (changes[0], changes[changes.len() - 1]);
        let now = store.look_for(path, false, versions()).unwrap_or(Some(Version::LEFT_OUT));
        if versions().any(|version| *version == Version::LEFT_OUT) {
            has_loss |= now.is_none();
            report.left_out.push(path.into());
        } else if now != first.before || now == last.after {
            let (wanted, obstacle) = furthest_back(&changes, &now);
            if *wanted != first.before {
                if obstacle == Some(Cause::Moved) { &mut report.left_out } else { &mut report.clashes }
                    .push(path.into());
                homeless.extend(
                    changes.iter().filter(|it| it.after.is_none()).filter_map(|it| it.before.as_ref()?.sha256.clone()),
                );
            }
            let cause = if changes.iter().all(|it| it.cause == Cause::Edit) { Cause::Edit } else { Cause::Command };
            planned.extend((*wanted != now).then(|| Change {
                path: path.into(),
                before: now.clone(),
                after: wanted.clone(),
                cause,
            }));
        }
    }

    let (leaving, coming) = (ids(planned.iter().map(|it| &it.before)), ids(planned.iter().map(|it| &it.after)));
    let is_among = |ids: &HashSet<String>, version: &Version| version.id.as_ref().is_some_and(|id| ids.contains(id));
    planned.retain_mut(|Change { path, before, after, .. }| {
        let is_moved = before.as_ref().is_some_and(|it| is_among(&coming, it));
        if !is_moved && before.as_ref().is_some_and(|it| it.is_folder() && it.is_left_out()) {
            report.generated.push(path.clone());
            return false;
        }
        let is_at_hand =
            |it: &Version| is_plain_folder(it) || is_among(&leaving, it) || writer.source(path, it).is_some();
        let lost = after.take_if(|wanted| !is_at_hand(wanted));
        has_loss |= before.is_none() && lost.as_ref().is_some_and(|it| !it.is_folder());
        let is_secret = !is_moved && before.as_ref().is_some_and(Version::is_left_out) && store.is_secret(path);
        report.left_out.extend((lost.is_some() || is_secret).then(|| path.clone()));
        is_moved || (lost.is_none() && !is_secret)
    });
    // A repository that has been worked in since must stay whole.
    let in_use: HashSet<PathBuf> =
        report.clashes.iter().filter_map(|path| repository_of(path)).map(Path::to_owned).collect();
    report.clashes.retain(|path| repository_of(path).is_none());
    report.clashes.extend(in_use.iter().cloned());
    planned.retain(|Change { path, before, after, cause }| {
        let removed = before.as_ref().filter(|it| after.is_none() && !it.is_folder() && !is_among(&coming, it));
        if removed.and_then(|it| it.sha256.as_ref()).is_some_and(|hash| homeless.contains(hash)) {
            report.clashes.push(path.clone());
        } else if removed.is_some() && has_loss && *cause != Cause::Edit {
            report.left_out.push(path.clone());
        } else {
            return repository_of(path).is_none_or(|repository| !in_use.contains(repository));
        }
        false
    });
    planned
}

/// The earliest version that one path's changes lead back to from `now`, and the change that stood in the way.
///
/// Someone's save between two changes is as far back as it goes.
fn furthest_back<'a>(changes: &[&'a Change], now: &'a Option<Version>) -> (&'a Option<Version>, Option<Cause>) {
    let mut wanted = now;
    for change in changes.iter().rev().skip_while(|change| change.after != *now) {
        if change.before == *wanted {
            continue;
        } else if change.after != *wanted || matches!(change.cause, Cause::Moved | Cause::Later) {
            return (wanted, Some(change.cause));
        }
        wanted = &change.before;
    }
    (wanted, None)
}

fn is_plain_folder(version: &Version) -> bool {
    version.is_folder() && !version.is_left_out()
}

fn ids<'a>(versions: impl Iterator<Item = &'a Option<Version>>) -> HashSet<String> {
    versions.filter_map(|version| version.as_ref()?.id.clone()).collect()
}
