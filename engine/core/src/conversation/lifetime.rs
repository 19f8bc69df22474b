//! A conversation between its turns: it is opened, woken by its extensions, and left.

use std::sync::Arc;

use futures::FutureExt;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::handle::{Conversation, Opened, Opening};
use super::run::Run;
use crate::records::budget::Budget;
use crate::runtime::hooks::{Hook, HookData};
use crate::runtime::loaded::Runtime;
use crate::runtime::options::{MAIN, RunOptions};
use crate::runtime::worker::{Identity, Shared, Worker};
use crate::types::text::{plain, random_id};
use crate::types::{Agent, Result};

impl Conversation {
    /// Has `on_open` called now, and not only at the first turn. After a reload, it first ends what scripts started.
    ///
    /// # Panics
    /// Outside a Tokio runtime.
    pub fn open(&self, options: RunOptions) -> impl Future<Output = ()> + Send + use<> {
        let (runtime, options) = (self.runtime(), RunOptions { controls: Some(self.controls.clone()), ..options });
        let agent = Agent::new(self.agent().or(options.agent.clone()).unwrap_or(MAIN.into()), "");
        self.open_as(&runtime, &Arc::new(agent), &options, &runtime.budgets_of(&options))
    }

    /// Ends what scripts have started beside it, as dropping its last handle does.
    pub fn close(&self) {
        self.background.close();
        self.opened.lock().take().into_iter().for_each(|opened| drop(opened.lifetime.disarm()));
    }

    /// Begins a turn with an extension's message, if one waits and may begin one. Else it joins the next turn.
    ///
    /// # Panics
    /// Outside a Tokio runtime.
    pub fn wake_up(&self, options: RunOptions) -> Result<Option<Run>> {
        let Some(wake) = self.background.take_due() else { return Ok(None) };
        let facts = json!({ "source": wake.source, "text": wake.text });
        let prompt = self.runtime().hooks.ask("context", "wake_message", facts);
        let started = prompt.and_then(|prompt| self.start(Some(plain(&prompt)), options, Some(wake.clone())));
        started.map(Some).inspect_err(|_| self.background.with_wakes(|wakes| wakes.insert(0, wake)))
    }

    /// Makes work that no turn started count as this conversation's.
    #[doc(hidden)]
    pub fn adopt(&self, options: &mut RunOptions) {
        (options.controls, options.scope.logs) = (Some(self.controls.clone()), vec![Arc::downgrade(&self.log)]);
    }

    pub(super) fn open_as(
        &self,
        runtime: &Arc<Runtime>,
        agent: &Arc<Agent>,
        options: &RunOptions,
        budgets: &[Budget],
    ) -> Opening {
        let mut opened = self.opened.lock();
        let reason = match &*opened {
            Some(opened) if opened.runtime.as_ptr() == Arc::as_ptr(runtime) => return opened.opening.clone(),
            Some(_) => "reloaded",
            None if self.history.try_lock().is_ok_and(|it| it.messages.is_empty()) => "new",
            None => "resumed",
        };
        self.background.restart();
        let hooks = runtime.hooks.has(Hook::Open).then(|| {
            let worker = self.between_turns(runtime, agent, options.clone(), budgets, self.background.started().1);
            tokio::spawn(async move { worker.inform(Hook::Open, HookData::of(json!({ "reason": reason }))).await })
        });
        let opening = futures::future::OptionFuture::from(hooks).map(drop).boxed().shared();
        let background = self.background.clone();
        let close = || runtime.closings.add(|_| async move { background.close() });
        let lifetime = opened.take().map_or_else(close, |earlier| earlier.lifetime);
        *opened = Some(Opened { runtime: Arc::downgrade(runtime), opening: opening.clone(), lifetime });
        opening
    }

    /// For a hook that belongs to no run.
    pub(super) fn between_turns(
        &self,
        runtime: &Arc<Runtime>,
        agent: &Arc<Agent>,
        mut options: RunOptions,
        budgets: &[Budget],
        cancel: CancellationToken,
    ) -> Arc<Worker> {
        let background = options.scope.background.insert(self.background.clone()).clone();
        let sink = Arc::new(move |event| background.emit(event));
        let shared = Shared::new(runtime.clone(), sink, &self.log, options, cancel.clone());
        let id = Identity { run: random_id(), parent: None, call: None, budgets: budgets.to_vec(), cancel };
        Worker::new(shared, id, agent.clone(), Vec::new())
    }
}
