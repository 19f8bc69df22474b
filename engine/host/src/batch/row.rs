//! Where one row works, and what is kept of it besides its result.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use rhagent_core::text::{plain, sha256, wire_safe};
use rhagent_core::{Error, Event, EventKind, Result, RunOptions, Status};
use rhagent_workspace::{Head, Leftovers, WorkingCopy, names};
use tokio_util::sync::CancellationToken;

use super::item::{Item, Outcome, Work};

pub enum Isolation {
    None,
    /// Each row has a workspace of this commit.
    Checkouts(Head),
    Workspaces,
}

pub struct Setting {
    pub isolation: Isolation,
    pub transcripts: Option<PathBuf>,
}

impl Setting {
    /// Does one row. An error is the machine's and not the row's, so the row gets no result and the batch stops.
    pub async fn perform(&self, work: &Work, item: &Item, cancel: CancellationToken) -> Result<Outcome> {
        let mut options = work.options.clone();
        let stem =
            self.transcripts.as_ref().map(|folder| folder.join(file_stem(&plain(&item.id))).display().to_string());
        if let Some(stem) = stem.clone() {
            let count = AtomicUsize::new(1);
            // A script's row may have several runs.
            let file = move || match count.fetch_add(1, Relaxed) {
                1 => format!("{stem}.jsonl").into(),
                number => format!("{stem}.{number}.jsonl").into(),
            };
            options.transcript = Some(Arc::new(file));
        }
        let outcome = self.isolated(work, item, options, cancel).await?;
        Ok(Outcome { transcript: stem.map(|stem| stem + ".jsonl").filter(|file| Path::new(file).exists()), ..outcome })
    }

    async fn isolated(
        &self,
        work: &Work,
        item: &Item,
        options: RunOptions,
        cancel: CancellationToken,
    ) -> Result<Outcome> {
        let (outcome, patch) = match &self.isolation {
            Isolation::Checkouts(head) if item.row.is_ok() => {
                let (config, head) = (work.engine.config(), head.clone());
                let copy = Arc::new(off_thread(move || Ok(WorkingCopy::of_commit(&config, &head)?)).await?);
                let place = copy.place();
                let outcome = work.perform(item, options.checkout(place.root, place.cwd), cancel).await;
                check_room(&copy.root)?;
                (outcome, off_thread(move || patch_of(&copy)).await)
            }
            Isolation::Workspaces if item.row.is_ok() => {
                let workspace = work.engine.workspace().await?;
                for text in workspace.limitation().into_iter().chain(workspace.take_warnings()) {
                    (work.events)(Event::new(EventKind::Notice { level: "warning".into(), text }, "batch", "batch"));
                }
                let outcome = work.perform(item, options.workspace(&workspace), cancel).await;
                let place = workspace.place()?;
                let room = check_room(&place.root);
                let patch = off_thread(move || WorkingCopy::of(&place).map_or(Ok(Default::default()), patch_of)).await;
                let _ = tokio::task::spawn_blocking(move || workspace.discard()).await;
                room.map(|()| (outcome, patch))?
            }
            _ => return Ok(work.perform(item, options, cancel).await),
        };
        match patch {
            Ok((patch, ignored)) => Ok(Outcome { patch: Some(patch), ignored, ..outcome }),
            Err(error) if ["No space left", "uota exceeded"].iter().any(|it| error.to_string().contains(it)) => {
                Err(error)
            }
            Err(error) => Ok(Outcome { status: Status::Failed, error: Some(error.to_string()), ..outcome }),
        }
    }
}

/// A row's patch, and the names of what that lacks.
fn patch_of(copy: &WorkingCopy) -> Result<(String, Vec<String>)> {
    let ignored = Leftovers::of(copy)?.paths().into_iter().map(|path| names(&[path], &copy.store.root));
    Ok((rhagent_workspace::patch(copy, &copy.changes()?)?, ignored.collect()))
}

async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(Error::failed)?
}

/// Fails if the disk of a row's folder is full. Some of that row's own writes may then be missing.
fn check_room(root: &Path) -> Result<()> {
    let folder = root.parent().unwrap_or(root);
    let written =
        tempfile::tempfile_in(folder).and_then(|mut file| std::io::Write::write_all(&mut file, &[1; 16 << 10]));
    written.map_err(|error| Error::failed(format!("cannot write in {}: {error}", folder.display())))
}

/// An id that is not a plain name gets a hash, so that no two share a file.
fn file_stem(id: &str) -> String {
    let safe = wire_safe(id);
    if safe == id && id.len() <= 80 { safe } else { format!("{safe:.60}-{:.8}", sha256(id)) }
}
