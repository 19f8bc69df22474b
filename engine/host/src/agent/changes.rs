//! Records what each call changes in the project, so that its turn can be taken back.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use rhagent_core::{Confinement, Tag};
use rhagent_workspace::{Change, Tracker};

use super::transcript::Record;
use super::verdict::Verdict;
use super::worker::Worker;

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
    let (tracker, root) = (worker.shared.tracker.as_ref()?, &worker.shared.place.root);
    let requests = verdict.parts.iter().chain([&verdict.request]);
    let mut files: Vec<PathBuf> = requests.filter_map(|request| Some(root.join(request.path.as_ref()?))).collect();
    if !files.is_empty() {
        files.retain(|file| !worker.runtime().toolbox.environment.is_scratch(file));
        files.sort();
        files.dedup();
        let (paths, changes) = off_thread(tracker, move |tracker| tracker.before_edit(&files)).await?;
        record(worker, changes);
        return Some(Watch::Edit(paths));
    }
    let may_write = match verdict.entry.name() {
        // What these call is watched in its turn.
        "run_agent" | "run_script" => false,
        "send_input" => true,
        // The process that it waits for may be writing.
        "check_process" => tracker.has_baseline(),
        _ => confinement.map_or(verdict.request.tag == Tag::Mutation, Confinement::may_write),
    };
    if may_write && !tracker.has_baseline() {
        let cancel = worker.id.cancel.clone();
        if let Some(Err(why)) = off_thread(tracker, move |tracker| tracker.take_baseline(&cancel)).await
            && worker.shared.controls.has_approver()
            && !worker.id.cancel.is_cancelled()
            && worker.runtime().config.settings.limits.snapshot_megabytes > 0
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
        record(worker, off_thread(tracker, Tracker::finish).await.unwrap_or_default());
    }
}

fn record(worker: &Worker, changes: Vec<Change>) {
    if !changes.is_empty() {
        worker.write(&Record::Changes(changes));
    }
}

async fn off_thread<T: Send + 'static>(
    tracker: &Arc<Tracker>,
    work: impl FnOnce(&Tracker) -> T + Send + 'static,
) -> Option<T> {
    let tracker = tracker.clone();
    tokio::task::spawn_blocking(move || work(&tracker)).await.ok()
}
