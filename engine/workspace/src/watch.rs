//! Follows a turn's calls for its tracker. A call that only reads costs nothing.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use async_trait::async_trait;
use rhagent_core::{
    Answer, Caller, Confinable, Confinement, Error, Field, Question, Result, Tag, ToolContext, ToolRequest, Watch,
};

use crate::change::names;
use crate::tracker::Tracker;

/// How often a turn shows that it has not been killed.
const PULSE: Duration = Duration::from_millis(100);

/// The conversation's user knows what cannot be taken back.
#[derive(Default)]
struct Told(AtomicBool);

#[async_trait]
impl rhagent_core::Tracker for Tracker {
    async fn watch(self: Arc<Self>, request: &ToolRequest, context: &ToolContext) -> Result<Option<Watch>> {
        let (effects, caller) = (&request.effects, context.caller.clone());
        if effects.targets().next().is_some() {
            let files: Vec<PathBuf> = effects.targets().filter(|it| !it.is_scratch).map(|it| it.path.clone()).collect();
            let own = caller.clone();
            let paths = self.off_thread(move |it| it.before_edit(&files, &|all| own.record_changes(all))).await?;
            let pulse = self.pulse();
            return Ok(Some(Box::pin(async move {
                let _ = self.off_thread(move |it| it.after_edit(paths, &|all| caller.record_changes(all))).await;
                pulse.abort();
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
        if let Some(taken) = self.off_thread(move |it| it.take_baseline(&cancel)).await? {
            let gap = match taken {
                Ok(uncovered) if uncovered.is_empty() => None,
                Ok(uncovered) => Some(format!(
                    "what commands do to {} cannot be taken back, since there is no room to keep a copy (snapshot_megabytes under [limits])",
                    names(&uncovered, &self.store.root)
                )),
                Err(why) => Some(format!("what commands change cannot be taken back, since {why}")),
            };
            *self.gap.lock() = gap.filter(|_| self.store.limit() > 0 && !context.cancel.is_cancelled());
        }
        self.tell_of_gap(context).await?;
        self.note_confinement(context);
        let (number, pulse) = (self.begin_command(effects.command.as_deref().unwrap_or_default()), self.pulse());
        // A background process may write until the turn ends.
        let goes_on = effects.command.is_some() && effects.confinable == Confinable::Sandbox;
        Ok((!goes_on).then(|| -> Watch {
            Box::pin(async move {
                self.end_command(number);
                pulse.abort();
            })
        }))
    }

    fn start_from(&self, path: &Path, unsaved: &[u8]) {
        self.edited_unsaved(path, unsaved);
    }

    async fn finish(self: Arc<Self>, caller: Arc<dyn Caller>) {
        if self.is_used() {
            let _ = self.off_thread(move |it| it.end_turn(&|all| caller.record_changes(all))).await;
        }
    }
}

impl Tracker {
    fn note_confinement(&self, context: &ToolContext) {
        let mut notes = self.notes.lock();
        notes.has_unseen_writes |= context.confinement.is_none() || !cfg!(target_os = "linux");
        notes.written.get_or_insert_with(|| {
            let written = context.caller.shared_memory().get::<rhagent_sandbox::Written>();
            written.0.lock().clear();
            written
        });
    }

    /// In the sandbox nothing else would ask, so a person is asked here, once for the project. Otherwise it warns.
    async fn tell_of_gap(&self, context: &ToolContext) -> Result<()> {
        let (caller, accepted) = (&context.caller, self.store.folder.join("accepted"));
        let told = caller.shared_memory().get::<Told>();
        let Some(gap) = self.gap.lock().clone().filter(|_| !told.0.load(Relaxed)) else { return Ok(()) };
        let field = Field { name: "answer".into(), kind: "confirm".into(), ..Field::default() };
        let title = "Run commands that cannot all be undone?".into();
        let question = Question { title, description: Some(gap.clone()), fields: vec![field] };
        let is_asked = context.confinement.is_some() && !std::fs::read(&accepted).is_ok_and(|it| it == gap.as_bytes());
        match if is_asked { caller.ask(question).await } else { Answer::Undeliverable } {
            Answer::Undeliverable => caller.notice("warning", &gap),
            Answer::Submitted(values) if values.get("answer") == Some(&true.into()) => {
                drop(std::fs::write(accepted, gap))
            }
            _ => return Err(Error::failed(format!("the user declined this call, as {gap}"))),
        }
        told.0.store(true, Relaxed);
        Ok(())
    }

    /// After a kill, the last pulse tells what the turn can have written from what was saved later.
    fn pulse(self: &Arc<Self>) -> tokio::task::JoinHandle<()> {
        let tracker = Arc::downgrade(self);
        tokio::spawn(async move {
            while tracker.upgrade().is_some_and(|it| it.notes.try_lock().is_none_or(|notes| notes.show_life())) {
                tokio::time::sleep(PULSE).await;
            }
        })
    }

    async fn off_thread<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> Result<T> {
        let tracker = self.clone();
        tokio::task::spawn_blocking(move || work(&tracker)).await.map_err(Error::failed)
    }
}
