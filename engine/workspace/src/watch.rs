//! Follows a turn's calls for its tracker. A call that only reads costs nothing.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use async_trait::async_trait;
use rhagent_core::{Caller, Confinement, Entry, Error, Result, Tag, ToolContext, ToolRequest, Watch};

use crate::tracker::Tracker;

/// The user has been told that commands cannot be taken back.
#[derive(Default)]
struct Warned(AtomicBool);

#[async_trait]
impl rhagent_core::Tracker for Tracker {
    async fn watch(self: Arc<Self>, _: &Entry, request: &ToolRequest, context: &ToolContext) -> Result<Option<Watch>> {
        let (effects, caller) = (&request.effects, context.caller.clone());
        if effects.targets().next().is_some() {
            let mut files: Vec<PathBuf> =
                effects.targets().filter(|it| !it.is_scratch).map(|it| it.path.clone()).collect();
            files.sort();
            files.dedup();
            let (paths, earlier) = self.off_thread(move |it| it.before_edit(&files)).await?;
            caller.record_changes(earlier);
            return Ok(Some(Box::pin(async move {
                caller.record_changes(self.off_thread(|it| it.after_edit(paths)).await.unwrap_or_default());
            })));
        }
        let may_write = match effects {
            _ if effects.delegates || !self.follows_commands => false,
            _ if effects.input.is_some() => true,
            _ if effects.waits => self.has_baseline(),
            _ => context.confinement.as_ref().map_or(request.tag == Tag::Mutation, Confinement::may_write),
        };
        if !may_write {
            return Ok(None);
        }
        let cancel = context.cancel.clone();
        if let Err(why) = self.off_thread(move |it| it.take_baseline(&cancel)).await?
            && request.interactive
            && !context.cancel.is_cancelled()
            && self.store.config.settings.limits.snapshot_megabytes > 0
            && !caller.shared_memory().get::<Warned>().0.swap(true, Relaxed)
        {
            caller.notice("warning", &format!("what commands change cannot be taken back, since {why}"));
        }
        let number = self.begin_command();
        Ok(Some(Box::pin(async move { self.end_command(number) })))
    }

    fn start_from(&self, path: &Path, unsaved: &[u8]) {
        self.start_from(path, unsaved);
    }

    async fn finish(self: Arc<Self>, caller: Arc<dyn Caller>) {
        if self.is_used() {
            caller.record_changes(self.off_thread(Self::remaining_changes).await.unwrap_or_default());
        }
    }
}

impl Tracker {
    async fn off_thread<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> Result<T> {
        let tracker = self.clone();
        tokio::task::spawn_blocking(move || work(&tracker)).await.map_err(Error::failed)
    }
}
