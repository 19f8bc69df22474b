//! Records what each call changes in the project, so that its turn can be taken back.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::verdict::Verdict;
use crate::records::transcript::Record;
use crate::runtime::traits::Tracker;
use crate::runtime::worker::Worker;
use crate::types::{Change, Confinement, Tag};

/// A call that may be changing files.
pub enum Watch {
    Command(usize),
    Edit(Vec<PathBuf>),
}

/// The user has been told that commands cannot be taken back.
#[derive(Default)]
struct Warned(AtomicBool);

/// Looks at the files that a call is about to change. A call that only reads costs nothing.
pub async fn before(worker: &Worker, verdict: &Verdict, confinement: Option<&Confinement>) -> Option<Watch> {
    let (tracker, effects) = (worker.shared.tracker.as_ref()?, &verdict.request.effects);
    if effects.writes.is_some() || !effects.parts.is_empty() {
        let mut files: Vec<PathBuf> = effects.targets().filter(|it| !it.is_scratch).map(|it| it.path.clone()).collect();
        files.sort();
        files.dedup();
        let (paths, changes) = off_thread(tracker, move |tracker| tracker.before_edit(&files)).await?;
        record(worker, changes);
        return Some(Watch::Edit(paths));
    }
    let may_write = match effects {
        _ if effects.delegates => false,
        _ if effects.input.is_some() => true,
        _ if effects.waits => tracker.has_baseline(),
        _ => confinement.map_or(verdict.request.tag == Tag::Mutation, Confinement::may_write),
    };
    if may_write && !tracker.has_baseline() {
        let cancel = worker.id.cancel.clone();
        if let Some(Err(why)) = off_thread(tracker, move |tracker| tracker.take_baseline(&cancel)).await
            && worker.shared.controls.has_approver()
            && !worker.id.cancel.is_cancelled()
            && worker.runtime().config.limits.snapshot_megabytes > 0
            && !worker.shared.memory.get::<Warned>().0.swap(true, Relaxed)
        {
            worker.notice("warning", &format!("what commands change cannot be taken back, since {why}"));
        }
    }
    may_write.then(|| Watch::Command(tracker.begin_command()))
}

pub async fn after(worker: &Worker, watch: Watch) {
    let Some(tracker) = &worker.shared.tracker else { return };
    match watch {
        Watch::Command(number) => tracker.end_command(number),
        Watch::Edit(paths) => {
            record(worker, off_thread(tracker, |tracker| tracker.after_edit(paths)).await.unwrap_or_default());
        }
    }
}

/// Records what the turn's commands changed.
pub async fn end_turn(worker: &Worker) {
    let is_own = worker.shared.options.scope.tracker.is_none();
    if let Some(tracker) = worker.shared.tracker.as_ref().filter(|tracker| is_own && tracker.is_used()) {
        record(worker, off_thread(tracker, |tracker| tracker.finish()).await.unwrap_or_default());
    }
}

pub fn record(worker: &Worker, changes: Vec<Change>) {
    if !changes.is_empty() {
        worker.write(&Record::Changes(changes));
    }
}

async fn off_thread<T: Send + 'static>(
    tracker: &Arc<dyn Tracker>,
    work: impl FnOnce(&dyn Tracker) -> T + Send + 'static,
) -> Option<T> {
    let tracker = tracker.clone();
    tokio::task::spawn_blocking(move || work(&*tracker)).await.ok()
}
