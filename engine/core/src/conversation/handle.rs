//! A conversation: the one handle by which every front end sends, steers and answers.

use crate::types::{Background, Event, Wake};
use std::sync::Arc;

use futures::FutureExt;
use parking_lot::Mutex;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::replay;
use super::run::Run;
use crate::records::history::History;
use crate::records::log::{Log, LoggedValues};
use crate::records::transcript::{Record, Transcript};
use crate::runtime::controls::{Approver, Choices, Controls};
use crate::runtime::hooks::{Hook, HookData};
use crate::runtime::inbox::Inbox;
use crate::runtime::loaded::Runtime;
use crate::runtime::options::RunOptions;
use crate::runtime::worker::{Identity, Shared, Worker};
use crate::turn::compact;
use crate::turn::steps::{self, Assignment};
use crate::types::text::random_id;
use crate::types::{
    Approval, ApprovalRequest, CoreConfig, Error, EventKind, Message, Result, RunResult, Usage, Values,
};

/// Gives what is loaded now, so that a reload reaches the next turn.
pub type Source = Arc<dyn Fn() -> Arc<Runtime> + Send + Sync>;

/// Runs that share a history, with a mode, a model and an approver of their own. Clones are handles to the same one.
///
/// Turns take place one at a time, in the order they were sent.
///
/// ```
/// # use rhagent::*;
/// # struct Parrot;
/// # #[async_trait] impl Model for Parrot {
/// #     async fn respond(&self, it: Request<'_>, _: &(dyn Fn(Delta) + Send + Sync)) -> Result<Reply, ModelError> {
/// #         Ok(Reply::answer(it.messages[0].text()))
/// #     }
/// # }
/// # #[tokio::main] async fn main() -> Result<()> {
/// # let engine = Engine::builder().custom_model(Parrot).build()?;
/// let chat = engine.conversation();
/// chat.send("My colour is teal.", RunOptions::new())?.await;
/// chat.send("What is my colour?", RunOptions::new())?.await;
/// assert_eq!(chat.messages()?.len(), 4);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Conversation {
    source: Source,
    pub controls: Controls,
    #[doc(hidden)]
    pub background: Arc<Background>,
    pub(super) history: Arc<tokio::sync::Mutex<History>>,
    pub(super) log: Arc<Mutex<Log>>,
    state: Arc<Mutex<State>>,
    pub(super) opened: Arc<Mutex<Option<Opened>>>,
}

/// What can be read while a turn holds the history.
#[derive(Default)]
struct State {
    /// Who was sent the last turn.
    agent: Option<String>,
    /// For a conversation that was just resumed, the model of its last turn.
    resumed_from: Option<String>,
    /// Under a journal, the mark of the last turn.
    mark: String,
    /// Dropping it has `on_close` called.
    closing: Option<tokio_util::sync::DropGuard>,
    /// The turn under way, then those that wait.
    turns: Vec<(CancellationToken, Arc<Inbox>)>,
}

/// Ready once `on_open` has run.
pub type Opening = futures::future::Shared<futures::future::BoxFuture<'static, ()>>;

pub(super) struct Opened {
    pub runtime: std::sync::Weak<Runtime>,
    pub opening: Opening,
    /// Dropping it ends what scripts have started.
    pub lifetime: tokio_util::sync::DropGuard,
}

impl Conversation {
    fn of(source: Source, controls: Controls, mut history: History, log: Log) -> Self {
        history.cache_key = log.id().unwrap_or_default();
        log.restore_memory();
        let state = Arc::new(State { agent: history.agent.clone(), ..State::default() }.into());
        let (history, log, background, opened) =
            (Arc::new(history.into()), Arc::new(log.into()), Arc::default(), Arc::default());
        Self { source, controls, background, history, log, state, opened }
    }

    /// What it does not choose itself comes from `below`.
    pub fn new(source: Source, below: &Controls, is_saved: bool) -> Self {
        let transcript = is_saved.then(|| Transcript::new(&source().config));
        Self::of(source, below.with(Choices::default()), History::default(), Log::of(transcript))
    }

    /// Starts a run with no past, which nobody can rewind.
    pub fn run_once(source: Source, below: &Controls, prompt: impl Into<String>, options: RunOptions) -> Result<Run> {
        Self::of(source, below.with(Choices::default()), History::default(), Log::default()).send(prompt, options)
    }

    /// Opens a saved conversation, or with no id the project's latest.
    pub fn resume(source: Source, below: &Controls, id: Option<&str>) -> Result<Self> {
        let runtime = source();
        let (transcript, mut records) = Transcript::open(&runtime.config, id)?;
        runtime.project.iter().for_each(|project| project.migrate(&mut records));
        let file = transcript.path.clone();
        let (mut history, mut log) = (History::default(), Log::of(Some(transcript)));
        for mut record in records {
            if let Record::Spent { usage, model: None, cost } = &mut record {
                let model = history.model.as_deref().and_then(|name| runtime.model(Some(name)).ok());
                *cost = model.and_then(|model| model.cost(*usage));
            }
            log.remember(&record);
            history.apply(record);
        }
        log.project = None;
        history.settle();
        let last_model = history.model.clone().filter(|name| !name.is_empty());
        let conversation = Self::of(source, below.with(Choices::default()), history, log);
        conversation.state.lock().resumed_from = last_model;
        let record = |changes| conversation.log.lock().record(&Record::Changes(changes), &runtime.config);
        runtime.project.iter().for_each(|project| project.finish_killed(&file, &record));
        Ok(conversation)
    }

    /// Gives it an approver of its own, in place of the engine's.
    #[must_use]
    pub fn approve<F>(self, callback: impl Fn(ApprovalRequest) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output: Into<Approval>> + Send,
    {
        self.controls.own.write().approver = Some(Approver::callback(callback));
        self
    }

    /// Makes its approvals and questions come as events, each of which waits for [`answer`](Self::answer).
    #[must_use]
    pub fn interactive(self) -> Self {
        self.controls.own.write().approver = Some(Approver::interactive());
        self
    }

    /// The approval mode in effect.
    pub fn mode(&self) -> String {
        (self.source)().mode(&self.controls)
    }

    /// Changes its approval mode, from the next call on. The policy and extensions define the names.
    pub fn set_mode(&self, name: &str) -> Result<()> {
        (self.source)().set_mode(&self.controls, name)
    }

    /// The model that it has chosen, if any.
    pub fn model(&self) -> Option<String> {
        self.controls.own.read().model.clone()
    }

    /// Changes its model, from the next step on. With `None`, the agent's or the engine's serves.
    pub fn set_model(&self, name: Option<&str>) {
        self.controls.own.write().model = name.map(Into::into);
    }

    /// How hard its model reasons, if it has chosen.
    pub fn effort(&self) -> Option<String> {
        self.controls.own.read().effort.clone()
    }

    /// Changes how hard its model reasons, from the next turn on.
    pub fn set_effort(&self, effort: Option<&str>) {
        self.controls.own.write().effort = effort.map(Into::into);
    }

    /// Starts the next turn. Unless `options` name an agent, the one that took the last turn takes this one.
    ///
    /// # Panics
    /// Outside a Tokio runtime.
    pub fn send(&self, prompt: impl Into<String>, options: RunOptions) -> Result<Run> {
        let prompt = prompt.into();
        if prompt.trim().is_empty() {
            return Err(Error::config("the prompt is empty"));
        }
        self.background.note_person();
        self.start(Some(prompt), options, None)
    }

    /// Adds a message to the running turn's next request. With no turn to take it, this is `false`: send it instead.
    ///
    /// If the turn ends early, as by an interrupt, the message comes back in [`RunResult::unsent`].
    #[must_use = "a message that is not taken must be sent, or it is lost"]
    pub fn steer(&self, message: &str) -> bool {
        let runtime = (self.source)();
        let message = runtime.config.keys.mask(message);
        self.background.note_person();
        !message.trim().is_empty() && self.state.lock().turns.iter().any(|(_, inbox)| inbox.put(&message))
    }

    /// Answers an `approval_request` or `question` event. It is `false` if that request no longer waits.
    ///
    /// `true` approves a call, and so does `{"always": "conversation"}` or `{"always": "project"}`, for calls like it too.
    /// Anything else declines it; a string is the reason. An object of values by field answers a question, and anything
    /// else dismisses it.
    pub fn answer(&self, request: &str, answer: impl Into<Value>) -> bool {
        self.controls.answer(request, answer.into())
    }

    /// Whether a request still waits for its answer. One is withdrawn when its call is cancelled.
    pub fn is_waiting(&self, request: &str) -> bool {
        self.controls.is_waiting(request)
    }

    /// Stops the running turn and any that wait. Their results still come, with the status `interrupted`.
    pub fn interrupt(&self) {
        self.state.lock().turns.iter().for_each(|(cancel, _)| cancel.cancel());
    }

    /// Summarises the older turns, after any turn that is under way.
    ///
    /// # Panics
    /// Outside a Tokio runtime.
    pub fn compact(&self, options: RunOptions) -> Result<Run> {
        self.start(None, options, None)
    }

    /// A copy that goes its own way from here. It fails during a turn.
    pub fn fork(&self) -> Result<Self> {
        let (history, log) = (self.idle()?, self.log.lock());
        let fork = Self::of(self.source.clone(), self.controls.forked(), history.forked(), log.fork(&self.config())?);
        drop(log);
        fork.state.lock().mark.clone_from(&self.state.lock().mark);
        Ok(fork)
    }

    /// The id to resume it by, if it is saved.
    pub fn id(&self) -> Option<String> {
        self.log.lock().id()
    }

    /// The history that the next turn will send. It fails during a turn.
    pub fn messages(&self) -> Result<Vec<Message>> {
        Ok(self.idle()?.messages.to_vec())
    }

    /// The tokens of all its requests so far.
    pub fn usage(&self) -> Usage {
        self.log.lock().spent.usage
    }

    /// Their cost in dollars, each at the price it had then. It is `None` if any price is unknown.
    pub fn cost(&self) -> Option<f64> {
        self.log.lock().spent.cost()
    }

    /// About how many tokens its next request will be. It fails during a turn.
    pub fn context_tokens(&self) -> Result<u64> {
        Ok(self.idle()?.tokens())
    }

    /// Who was sent the last turn.
    pub fn agent(&self) -> Option<String> {
        self.state.lock().agent.clone()
    }

    /// What extensions keep with it.
    pub fn values(&self) -> Arc<dyn Values> {
        Arc::new(LoggedValues { log: Arc::downgrade(&self.log), config: self.config(), starting: false })
    }

    pub(super) fn runtime(&self) -> Arc<Runtime> {
        (self.source)()
    }

    pub(super) fn config(&self) -> Arc<CoreConfig> {
        (self.source)().config.clone()
    }

    pub(super) fn idle(&self) -> Result<tokio::sync::MutexGuard<'_, History>> {
        self.history.try_lock().map_err(|_| Error::failed("the conversation is in the middle of a turn"))
    }

    /// Starts a turn, or with no prompt a summary.
    pub(super) fn start(&self, prompt: Option<String>, mut options: RunOptions, woken_by: Option<Wake>) -> Result<Run> {
        let (runtime, mut state) = ((self.source)(), self.state.lock());
        options.agent = options.agent.or_else(|| state.agent.clone());
        options.model = options.model.or_else(|| self.model());
        options.controls = Some(self.controls.clone());
        options.scope.background.get_or_insert_with(|| self.background.clone());
        let (agent, model) = runtime.resolve(&options)?;
        let task = prompt.map(|prompt| runtime.config.keys.mask(&prompt).into_owned());
        let mut note = None;
        if task.is_some() {
            state.agent.clone_from(&options.agent);
            let is_named = options.model.is_some() || self.controls.get(|it| it.model.clone()).is_some();
            note = state.resumed_from.take().filter(|last| !is_named && *last != model.name()).map(|last| {
                format!("this conversation last used {last}, and goes on with {}; --model chooses one", model.name())
            });
            if agent.workspace && options.workspace.is_none() && options.place.is_none() {
                note = Some(format!("{} has a workspace of its own only as a subagent, so it works here", agent.name));
            }
        }

        if let Some(file) = &options.transcript
            && self.history.try_lock().is_ok_and(|it| it.messages.is_empty())
        {
            self.log.lock().transcript.get_or_insert_with(|| Transcript::at(&runtime.config, file()));
        }
        // A saved conversation has a memory of its own, and a past that grows with each use.
        let journal = options.journal.as_ref().filter(|_| self.id().is_none());
        let marks = [state.mark.clone(), options.workspace.as_ref().map(|it| it.mark()).unwrap_or_default()];
        let asked = |task| replay::asked(&agent, &*model, task, &options, [&marks[0], &marks[1]]);
        let mut entry =
            journal.zip(task.as_deref()).map(|(journal, task)| journal.clone().entry(asked(task))).transpose()?;
        if let Some(workspace) = &options.workspace {
            (options.place, options.ends_processes) = workspace.enter(entry.as_mut())?.unzip();
        }
        entry.iter().for_each(|entry| state.mark.clone_from(&entry.mark));

        let cancel = options.parent.as_ref().map(|parent| parent.child_token()).unwrap_or_default();
        let inbox = Arc::new(if task.is_some() { Inbox::open() } else { Inbox::default() });
        state.turns.push((cancel.clone(), inbox.clone()));
        let ends_processes = (options.is_unattended && options.ends_processes.is_none())
            .then(|| options.ends_processes.insert(CancellationToken::new()).clone().drop_guard());
        let (budgets, parent) = (runtime.budgets_of(&options), options.scope.run.clone());
        let id = Identity { run: random_id(), parent, call: None, budgets, cancel: cancel.clone() };
        let (mut run, sink) = Run::new(id.run.clone(), cancel.clone());
        run.journalled = entry.as_ref().map(|entry| (entry.journal.clone(), entry.key.clone()));
        if let Some(Wake { source, text, .. }) = woken_by {
            sink(Event::new(EventKind::Wake { source, text }, &agent.name, &id.run));
        }
        let opening = options.scope.run.is_none().then(|| self.open_as(&runtime, &agent, &options, &id.budgets));
        if state.closing.is_none() && options.scope.run.is_none() && runtime.hooks.has(Hook::Close) {
            state.closing = Some(runtime.closings.add(|closed| {
                let options = RunOptions { controls: options.controls.clone(), ..RunOptions::new() };
                let worker = self.between_turns(&runtime, &agent, options, &id.budgets, closed);
                async move { worker.inform(Hook::Close, HookData::default()).await.map(drop) }
            }));
        }
        let shared = Shared::new(runtime, sink, &self.log, options, cancel);
        // The first poll takes a place in the lock's queue, so that turns run in the order they were sent.
        let mut in_line = Box::pin(self.history.clone().lock_owned());
        let at_once = tokio::task::unconstrained(&mut in_line).now_or_never();
        let (log, state, opened) = (self.log.clone(), self.state.clone(), self.opened.clone());
        tokio::spawn(async move {
            let mut history = match at_once {
                Some(history) => history,
                None => in_line.await,
            };
            if let Some(opening) = opening {
                id.cancel.run_until_cancelled(opening).await;
            }
            let (worker, result) = match task {
                Some(task) => {
                    let job = Assignment {
                        agent,
                        model,
                        task,
                        options: &shared.options,
                        inbox: &inbox,
                        note,
                        resumed_steps: None,
                    };
                    let ended = match &mut entry {
                        Some(entry) => replay::run(shared.clone(), id, &mut history, job, &log, entry).await,
                        None => steps::run(shared.clone(), id, &mut history, job).await,
                    };
                    entry.into_iter().for_each(|entry| state.lock().mark = entry.mark);
                    if let Some(tracker) = shared.tracker.clone().filter(|_| shared.options.scope.tracker.is_none()) {
                        tracker.finish(ended.0.clone()).await;
                    }
                    ended
                }
                None => {
                    let worker = Worker::new(shared.clone(), id, agent, Vec::new());
                    let result = compact::on_request(&worker, &model, &mut history).await;
                    let (usage, cost, model) =
                        (worker.spent().usage(), worker.spent().cost(), Some(model.name().to_owned()));
                    (worker, RunResult { usage, cost, model, ..result })
                }
            };
            let event = worker.event(EventKind::Result(RunResult { conversation: log.lock().id(), ..result }));
            worker.show_to_hooks(&event);
            shared.delivered().await;
            state.lock().turns.retain(|(_, other)| !Arc::ptr_eq(other, &inbox));
            // Whoever gets the result may at once send, undo, or open the file again.
            let sink = shared.sink.clone();
            drop((history, log, opened, ends_processes, worker, shared));
            sink(event);
        });
        Ok(run)
    }
}

impl std::fmt::Debug for Conversation {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Conversation").field("id", &self.id()).finish_non_exhaustive()
    }
}
